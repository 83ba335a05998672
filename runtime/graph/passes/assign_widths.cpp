#include <algorithm>

#include "runtime/graph/passes/passes.h"
#include "runtime/ops/elementwise.h"

// Tracing has given each node the width of its op's rule. A run passes what is added here on to later nodes.

namespace fragflow {

void assign_widths(Graph& graph) {
  std::vector<bool> becomes_index(graph.nodes.size());
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    for (std::optional<TensorType>& type : node.types) {
      if (type && (node.is_steady || becomes_index[index])) type->width = std::max(type->width, Width::full);
    }
    const bool makes_index = node.is(kCast) && node.attrs_as<CastAttrs>().dtype == DType::int32;
    if (!makes_index && (!becomes_index[index] || node.op->width == WidthRule::narrows)) continue;
    for (const Edge& edge : node.inputs) {
      if (edge && graph.type(edge) && graph.type(edge)->dtype == DType::float32) becomes_index[edge.node] = true;
    }
  }
}

}  // namespace fragflow
