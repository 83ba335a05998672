#include "runtime/graph/passes/passes.h"

namespace fragflow {

std::vector<int> prune(Graph& graph) {
  std::vector<bool> needed(graph.nodes.size());
  const auto need = [&](const Edges& edges) {
    for (const Edge& edge : edges) {
      if (edge) needed[edge.node] = true;
    }
  };
  need(graph.results);
  for (const int argument : graph.arguments) needed[argument] = true;
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    if (needed[index]) need(graph.nodes[index].inputs);
  }

  std::vector<int> numbers(graph.nodes.size(), -1);
  const auto renumber = [&](Edges& edges) {
    for (Edge& edge : edges) edge.node = edge ? numbers[edge.node] : -1;
  };
  std::vector<Node> all = std::exchange(graph.nodes, {});
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (!needed[index]) continue;
    renumber(all[index].inputs);
    numbers[index] = graph.add(std::move(all[index])).node;
  }
  renumber(graph.results);
  for (int& argument : graph.arguments) argument = numbers[argument];
  return numbers;
}

}  // namespace fragflow
