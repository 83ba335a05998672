#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/tfjs/attrs.h"

// What the reader of graph models leaves for their writer.

namespace fragflow {

/// The `Composite::source` of a node that was read from a GraphDef. Its name is that of its origin.
struct SourceNode {
  std::string op;
  Attrs attrs{};
  /// How many of its last inputs are control edges.
  int controls = 0;
};

/// TensorFlow's names for the outputs of an op with several, which edges inside functions use. Empty for other ops.
const std::vector<std::string_view>& output_names_of(std::string_view op);

}  // namespace fragflow
