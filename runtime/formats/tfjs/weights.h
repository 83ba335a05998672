#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/graph/model_graph.h"

// The weights manifest of TensorFlow.js, which both formats share.

namespace fragflow {

/// The most bytes that a model's weights may take once they are decoded.
inline constexpr std::int64_t kMaxWeightBytes = std::int64_t{4} << 30;

/// Where a manifest's paths lead. Both throw if there is no such shard.
struct ShardSource {
  std::function<std::int64_t(const std::string& path)> size;
  std::function<std::string(const std::string& path)> read;
};

/// A file's weights by name, with quantisation undone.
using WeightTable = std::map<std::string, HostTensor, std::less<>>;

/// Reads every group of a `weightsManifest`. Strings, which no op takes, are skipped.
WeightTable read_weights(const nlohmann::json& manifest, const ShardSource& shards);

/// The weights as one shard, and a `weightsManifest` that finds them under `path`.
std::string encode_weights(const WeightList& weights);
nlohmann::json weights_manifest(const WeightList& weights, const std::string& path);

}  // namespace fragflow
