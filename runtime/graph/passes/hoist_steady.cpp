#include "runtime/graph/passes/outline.h"
#include "runtime/graph/passes/passes.h"

namespace fragflow {

void hoist_steady(Graph& graph) {
  std::vector<bool> is_computed;
  for (const Node& node : graph.nodes)
    is_computed.push_back(node.is_steady && !node.is(kConstant) && !node.is(kWeight));
  outline(graph, is_computed, kRemember, false);
}

}  // namespace fragflow
