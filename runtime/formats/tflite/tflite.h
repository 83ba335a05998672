#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// Whether the bytes have the mark of a TensorFlow Lite file.
bool is_tflite(std::string_view bytes);

/// First subgraph 0 under the key "", with its tensors' names, and then each signature with its own names. All share
/// their variables and their state, and none refers to `bytes`.
std::vector<std::pair<std::string, ModelGraph>> load_tflite(const Backend& backend, std::string_view bytes);

/// The builtin and custom ops that load.
std::vector<std::string> tflite_ops();

}  // namespace fragflow
