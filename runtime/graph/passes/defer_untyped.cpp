#include <algorithm>

#include "runtime/graph/passes/outline.h"
#include "runtime/graph/passes/passes.h"

namespace fragflow {

void defer_untyped(Graph& graph) {
  // An argument that has no type is an object, and will have none later either.
  const auto is_awaited = [&](const Edge& edge) {
    return edge && !graph.type(edge) && !graph.from(edge).is(kArgument);
  };
  std::vector<bool> waits;
  for (const Node& node : graph.nodes) waits.push_back(std::ranges::any_of(node.inputs, is_awaited));
  outline(graph, waits, kCall, true);
}

}  // namespace fragflow
