#include <algorithm>

#include "runtime/formats/keras/layers/table.h"
#include "runtime/formats/keras/topology/model_assembly.h"

namespace fragflow {
namespace {

bool passes_mask_on(const LayerDef& layer) {
  if (layer.kind == "TimeDistributed" || layer.kind == "Bidirectional") return passes_mask_on(layer.parts[0]);
  const auto row = layer_table().find(layer.kind);
  return has_flag(layer, "return_sequences") ||
         (row != layer_table().end() && row->second.masks == LayerKind::Masks::passed);
}

/// If `link` is the result of `operation(x, number)`, the link to `x`.
std::optional<Link> sole_tensor_of(const LayerDef& model, const Link& link, const char* operation,
                                   const LayerSetting& number) {
  const LayerCall& call = model.calls[link.call];
  const LayerDef& layer = model.parts[call.layer];
  if (layer.kind != "Operation" || layer.settings != LayerSettings{{"function", operation}}) return {};
  std::vector<Argument> others = call.arguments;
  std::erase_if(others, [](const Argument& a) { return a.keyword == "keepdims" && a.number == 0; });
  const bool fits = call.inputs.size() == 1 && others.size() == 2 && others[1].is_number() &&
                    LayerSetting(others[1].number) == number;
  return fits ? std::optional{call.inputs[0]} : std::nullopt;
}

/// Whether `mask` is what the call `maker` gives its result anyway.
bool is_mask_of(const LayerDef& model, const LayerCall& maker, const Link& mask) {
  const LayerDef& layer = model.parts[maker.layer];
  if (maker.mask) return *maker.mask == mask;
  if (maker.inputs.size() != 1) return false;
  if (has_flag(layer, "mask_zero")) return sole_tensor_of(model, mask, "NotEqual", 0) == maker.inputs[0];
  const auto value = layer.settings.find("mask_value");
  const std::optional<Link> differences = sole_tensor_of(model, mask, "Any", -1);
  return layer.kind == "Masking" && value != layer.settings.end() && differences &&
         sole_tensor_of(model, *differences, "NotEqual", value->second) == maker.inputs[0];
}

}  // namespace

void drop_implied_masks(LayerDef& model) {
  if (std::ranges::any_of(model.parts, takes_masks_away)) return;
  // For each call, the earlier call or itself that makes the mask of its first result, or -1 if that is not known.
  std::vector<int> makers;
  bool has_dropped = false;
  for (LayerCall& call : model.calls) {
    const int self = static_cast<int>(makers.size());
    const int maker = call.inputs.empty() || call.inputs[0].output != 0 ? -1 : makers[call.inputs[0].call];
    if (call.mask && maker >= 0 && is_mask_of(model, model.calls[maker], *call.mask)) {
      call.mask.reset();
      has_dropped = true;
    }
    makers.push_back(!passes_mask_on(model.parts[call.layer]) ? (call.mask ? -1 : self) : call.mask ? self : maker);
  }
  if (has_dropped) model = prune_layers(model, true);
}

}  // namespace fragflow
