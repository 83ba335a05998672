#include "runtime/formats/keras/layer_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace fragflow {
namespace {

std::string describe_weights(const LayerDef& layer) {
  std::int64_t count = 0;
  bool is_frozen = true;
  for_each_layer(layer, [&](const LayerDef& part) {
    for (const LayerWeight& weight : part.weights) {
      if (!weight.transient) count += weight.variable.value().elements();
      is_frozen = is_frozen && weight.frozen;
    }
  });
  return fmt::format("{}{}", count > 0 && is_frozen ? "frozen " : "", count);
}

}  // namespace

std::string layer_summary(const LayerDef& model) {
  std::vector<std::array<std::string, 5>> rows{{"layer", "kind", "output shape", "parameters", "inputs"}};
  std::vector<bool> is_counted(model.parts.size());
  for (const LayerCall& call : model.calls) {
    std::vector<std::string> sources;
    for (const Link& link : call.inputs) sources.push_back(model.parts[model.calls[link.call].layer].name);
    const LayerDef& layer = model.parts[call.layer];
    rows.push_back({layer.name, layer.kind, fmt::format("{}", fmt::join(call.shapes, " ")),
                    is_counted[call.layer] ? "shared" : describe_weights(layer),
                    fmt::format("{}", fmt::join(sources, ", "))});
    is_counted[call.layer] = true;
  }
  std::array<std::size_t, 4> widths{};
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::clamp<std::size_t>(row[i].size(), widths[i], 60);
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("{:{}}  {:{}}  {:{}}  {:>{}}  {}", row[0], widths[0], row[1], widths[1], row[2], widths[2],
                        row[3], widths[3], row[4]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace fragflow
