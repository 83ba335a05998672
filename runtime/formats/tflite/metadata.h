#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// What a TensorFlow Lite file says of the inputs and outputs of subgraph 0, with one entry for each.
struct TfliteMetadata {
  std::vector<InputValues> inputs{};
  /// The name of each output's labels in the zip archive at the end of the file, or "".
  std::vector<std::string> label_files{};
};

TfliteMetadata read_tflite_metadata(std::string_view bytes);

}  // namespace fragflow
