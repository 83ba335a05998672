#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// Gives the whole of a file that a model names, or throws. The view must last as long as the call that asked for it.
using ExternalData = std::function<std::string_view(const std::string& location)>;

/// Whether the bytes start as an ONNX file does. A truncated one does.
bool is_onnx(std::string_view bytes);

/// The result refers to nothing in `bytes`.
ModelGraph load_onnx(const Backend& backend, std::string_view bytes, const ExternalData& external);

/// The file that a model was loaded from, with the model's weights as they are now, and with no external data.
std::string save_onnx(const ModelGraph& model, std::string_view bytes, const ExternalData& external);

/// The ops that load, in alphabetical order. One outside the standard domain has its domain in front.
std::vector<std::string> onnx_ops();

}  // namespace fragflow
