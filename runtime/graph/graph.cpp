#include "runtime/graph/graph.h"

#include <unordered_set>

namespace fragflow {

Edge Graph::add(Node node) {
  nodes.push_back(std::move(node));
  return {static_cast<int>(nodes.size()) - 1};
}

std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.nodes.size());
  const auto count = [&](const Edges& edges) {
    for (const Edge& edge : edges) {
      if (edge) ++readers[edge.node];
    }
  };
  for (const Node& node : graph.nodes) count(node.inputs);
  count(graph.results);
  return readers;
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  std::vector<const Graph*> graphs{&graph};
  std::unordered_set<const Graph*> seen;
  for (std::size_t next = 0; next < graphs.size(); ++next) {
    for (const Node& node : graphs[next]->nodes) {
      visit(node);
      for (const auto& body : node.bodies) {
        if (seen.insert(body.get()).second) graphs.push_back(body.get());
      }
    }
  }
}

}  // namespace fragflow
