#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime/files/shared_bytes.h"
#include "runtime/graph/model_graph.h"

namespace fragflow {

/// Gives what `load_tflite` made of a file the labels of its outputs, and what it says of its inputs' values.
void annotate_tflite(const SharedBytes& bytes, std::vector<std::pair<std::string, ModelGraph>>& models);

}  // namespace fragflow
