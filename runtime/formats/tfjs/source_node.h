#pragma once

#include <string>
#include <string_view>

#include "runtime/formats/tfjs/attrs.h"
#include "runtime/graph/graph_ops.h"

// What the reader and the writer of graph models share.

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

// An edge within a function reads `node:output_name:index`, where an output of TensorFlow's may be a list of tensors.

/// The place among a node's results at which the output with this name starts. Throws if there is no such output.
int first_result_of(std::string_view op, const Attrs& attrs, std::string_view output_name);
/// The `output_name:index` of one of a node's results.
std::string result_label(std::string_view op, const Attrs& attrs, int result);

}  // namespace fragflow
