#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/tfjs/attrs.h"
#include "runtime/graph/graph_ops.h"

// What the reader of graph models leaves for their writer.

namespace fragflow {

/// The `Composite::source` of a node that was read from a GraphDef. Its name is that of its origin.
struct SourceNode {
  std::string op;
  Attrs attrs{};
  /// How many of its last inputs are control edges.
  int controls = 0;
};

/// The `Composite::source` of a node, if it is a composite with one of this type.
template <typename Source>
const Source* source_of(const Node& node) {
  return node.is(kComposite) ? std::any_cast<Source>(&composite_of(node).source) : nullptr;
}

/// TensorFlow's names for the outputs of an op with several, which edges inside functions use. Empty for other ops.
const std::vector<std::string_view>& output_names_of(std::string_view op);

}  // namespace fragflow
