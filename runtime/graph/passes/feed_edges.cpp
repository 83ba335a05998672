#include <algorithm>
#include <utility>

#include "runtime/graph/passes/passes.h"

namespace fragflow {

void feed_edges(Graph& graph, const Edges& fed) {
  // The new arguments go first, since a node comes after those that it reads.
  const auto count = static_cast<int>(fed.size());
  const auto redirect = [&](Edges& edges) {
    for (Edge& edge : edges) {
      if (!edge) continue;
      const auto place = static_cast<int>(std::ranges::find(fed, edge) - fed.begin());
      edge = place < count ? Edge{place} : Edge{edge.node + count, edge.output};
    }
  };
  for (Node& node : graph.nodes) redirect(node.inputs);
  redirect(graph.results);
  for (int& argument : graph.arguments) argument += count;
  for (int place = 0; place < count; ++place) graph.arguments.push_back(place);
  graph.nodes.insert(graph.nodes.begin(), count, Node{.op = &kArgument, .types = {std::nullopt}});
}

}  // namespace fragflow
