#pragma once

#include <functional>
#include <string>

#include "runtime/graph/recipe.h"

namespace fragflow {

/// Gives a file that an ONNX model names, or throws.
using ExternalFiles = std::function<SharedBytes(const std::string& location)>;

/// Loads an ONNX or a TensorFlow Lite file, with its recipe.
ModelGraph load_with_recipe(const Backend& backend, ModelFormat format, const SharedBytes& bytes,
                            const ExternalFiles& external);

/// Whether the variable is one of the file's, and has not been assigned to since.
bool is_as_loaded(const Recipe::File& file, const Variable& variable);

/// The model's ONNX file with its present weights. Throws unless it has the graph of one.
std::string current_onnx_file(const ModelGraph& model);

}  // namespace fragflow
