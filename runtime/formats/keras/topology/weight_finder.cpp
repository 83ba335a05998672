#include "runtime/formats/keras/topology/weight_finder.h"

#include <algorithm>
#include <set>

#include "base/errors.h"

namespace fragflow {
namespace {

/// The most parts that a weight's name has.
constexpr std::size_t kMaxWeightNameParts = 4 * kMaxLayerNesting;
constexpr std::size_t kMaxNumberedScopes = 4;

std::vector<std::string> weight_name_parts(std::string_view name) {
  std::vector<std::string> parts{""};
  for (const char c : name) {
    if (c != '/') {
      parts.back() += c;
    } else if (parts.emplace_back(); parts.size() > kMaxWeightNameParts) {
      throw resource_exhausted("the name {:.80} has more than the limit of {} parts", name, kMaxWeightNameParts);
    }
  }
  return parts;
}

/// What Keras saves beside the weights that a prediction needs.
bool is_keras_bookkeeping(const std::string& name, const HostTensor& value) {
  return value.dtype != DType::float32 || name == "count" || name.ends_with("/count") ||
         name.starts_with("optimizer/") || name.find("metrics/") != name.npos ||
         name.find("seed_generator") != name.npos;
}

}  // namespace

WeightFinder::WeightFinder(Backend backend, WeightTable weights)
    : backend_{std::move(backend)}, weights_{std::move(weights)} {
  for (const auto& [name, value] : weights_) {
    const std::vector<std::string> parts = weight_name_parts(name);
    is_positional_ = is_positional_ || (parts.size() > 3 && parts[0] == "layers" && parts.end()[-2] == "vars");
    const auto add = [&name = name](Index& index, const std::vector<std::string>& spelled) {
      const auto spelling = std::make_shared<const Spelling>(Spelling{name, spelled});
      for (const std::string& part : std::set(spelled.begin(), spelled.end() - 1))
        index[{part, spelled.back()}].push_back(spelling);
    };
    add(exact_, parts);
    // Only the first few, as the work would otherwise grow with the square of a name's length.
    for (std::size_t i = 0; i + 1 < parts.size() && i < kMaxNumberedScopes; ++i) {
      const std::size_t end = parts[i].find_last_not_of("0123456789");
      if (end == std::string::npos || end + 1 == parts[i].size() || parts[i][end] != '_') continue;
      std::vector<std::string> shorter = parts;
      shorter[i].erase(end);
      add(unnumbered_, shorter);
    }
  }
}

// The best name has the most parts that the layer accounts for, and then the fewest others. A weight that is taken
// already is that of a layer which two nested models share, unless it belongs to another model.
std::string WeightFinder::find_in(const Index& index, const LayerOrigin& origin, const std::string& name) const {
  const std::vector<std::string> anchor = weight_name_parts(origin.anchor);
  const auto candidates = index.find({anchor.back(), name.substr(name.rfind('/') + 1)});
  if (candidates == index.end()) return {};
  const auto is_hint = [&](const std::string& part) {
    return std::find(origin.hints.begin(), origin.hints.end(), part) != origin.hints.end();
  };
  std::map<std::pair<std::int64_t, std::int64_t>, std::set<std::string>> ranked;
  for (const auto& spelling : candidates->second) {
    const auto& [candidate, parts] = *spelling;
    const auto at = std::search(parts.begin(), parts.end(), anchor.begin(), anchor.end());
    if (at == parts.end() || !candidate.ends_with('/' + name)) continue;
    const bool may_be_shared = std::all_of(parts.begin(), at, is_hint) && !origin.is_twin && &index == &exact_ &&
                               !guessed_.contains(candidate);
    if (taken_.contains(candidate) && !may_be_shared) continue;
    ranked[{-std::count_if(parts.begin(), parts.end(), is_hint), std::ssize(parts)}].insert(candidate);
  }
  if (ranked.empty()) return {};
  const std::set<std::string>& best = ranked.begin()->second;
  if (best.size() > 1)
    throw invalid_argument("its {} could be the weight {} or {}", name, *best.begin(), *best.rbegin());
  return *best.begin();
}

std::string WeightFinder::find_by_name(const LayerOrigin& origin, const std::string& name) {
  std::string found = find_in(exact_, origin, name);
  // Keras 3 has another name for this one.
  if (found.empty() && name == "depthwise_kernel") found = find_in(exact_, origin, "kernel");
  if (!found.empty()) return found;
  // The statistics of a Normalization that Keras 2 adapted have no scope.
  found = weights_.contains(name) && !taken_.contains(name) ? name : find_in(unnumbered_, origin, name);
  guessed_.insert(found);
  return found;
}

// A weight such as "query/bias" is that of a layer within attention, whose attribute may start with an underscore.
std::string WeightFinder::find_by_position(const LayerDef& layer, const std::string& name) const {
  const std::vector<std::string> parts = weight_name_parts(name);
  if (parts.size() == 1) {
    const auto is_stored = [](const LayerWeight& weight) { return !weight.name.starts_with("lora_"); };
    return fmt::format("{}/vars/{}", layer.origin.position, std::ranges::count_if(layer.weights, is_stored));
  }
  const std::string rest =
      fmt::format("{}_dense/vars/{}", parts[0] == "attention_output" ? "output" : parts[0], parts[1] == "bias" ? 1 : 0);
  const std::string hidden = layer.origin.position + "/_" + rest;
  return weights_.contains(hidden) ? hidden : layer.origin.position + '/' + rest;
}

Variable WeightFinder::take(const LayerDef& layer, const std::string& name, const Shape& shape) {
  const std::string own_name = layer.path + '/' + name;
  // A .keras file has LoRA's product added to the kernel, and Keras loads both factors as zeros.
  if (is_positional_ && name.starts_with("lora_")) return Variable{backend_.zeros(shape), own_name};
  const std::string position = find_by_position(layer, name);
  std::string key = is_positional_ ? position : find_by_name(layer.origin, name);
  if (key.empty() && layer.kind == "LayerScale") {  // Keras 3 numbers a weight without a name: "variable_7".
    const auto unnamed = exact_.lower_bound({layer.origin.anchor, "variable"});
    if (unnamed != exact_.end()) key = find_by_name(layer.origin, unnamed->first.second);
  }
  const auto found = weights_.find(key);
  if (found == weights_.end()) throw invalid_argument("weight {} is missing", is_positional_ ? position : own_name);
  HostTensor& value = found->second;
  if (value.shape != shape) throw invalid_argument("weight {} has shape {}, expected {}", key, value.shape, shape);
  if (value.dtype != DType::float32) throw invalid_argument("weight {} is {}, expected float32", key, value.dtype);
  if (!taken_.contains(key)) {
    taken_.emplace(key, Variable{value.upload(backend_), own_name});
    value.floats = std::vector<float>{};
  }
  return taken_.at(key);
}

void WeightFinder::expect_all_taken() const {
  for (const auto& [name, value] : weights_) {
    if (!taken_.contains(name) && !is_keras_bookkeeping(name, value)) {
      throw invalid_argument("weight {:.200} belongs to no layer", name);
    }
  }
}

}  // namespace fragflow
