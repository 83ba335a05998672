#include "runtime/graph/passes/outline.h"

#include <algorithm>
#include <map>

#include "runtime/graph/graph_ops.h"

namespace fragflow {

void outline(Graph& graph, const std::vector<bool>& is_member, const OpDef& op, bool copies_weights) {
  if (std::ranges::count(is_member, true) == 0) return;
  const auto count = static_cast<int>(graph.nodes.size());
  Graph body;
  Node call{&op};
  std::map<Edge, Edge> inside;
  const auto bring_in = [&](const Edge& edge) {
    const Node& from = graph.from(edge);
    if (from.is(kConstant) || (copies_weights && from.is(kWeight))) return body.add(from);
    call.inputs.push_back(edge);
    body.arguments.push_back(body.add({.op = &kArgument, .types = {graph.type(edge)}}).node);
    return Edge{body.arguments.back()};
  };
  for (int index = 0; index < count; ++index) {
    if (!is_member[index]) continue;
    Node node = graph.nodes[index];
    for (Edge& edge : node.inputs) {
      if (edge && !inside.contains(edge)) inside[edge] = bring_in(edge);
      if (edge) edge = inside[edge];
    }
    const Edge added = body.add(std::move(node));
    for (int output = 0; output < std::ssize(body.from(added).types); ++output)
      inside[{index, output}] = {added.node, output};
  }

  // Only what the call reads moves ahead of it. All else keeps its order, and so its values' short lives.
  std::vector<bool> precedes_call(count);
  for (const Edge& edge : call.inputs) precedes_call[edge.node] = true;
  for (int index = count - 1; index >= 0; --index) {
    for (const Edge& edge : precedes_call[index] ? graph.nodes[index].inputs : Edges{}) {
      if (edge) precedes_call[edge.node] = true;
    }
  }
  Graph outer;
  std::vector<int> numbers(count);
  std::map<Edge, int> outputs;
  int call_number = 0;
  const auto relink = [&](Edges& edges) {
    for (Edge& edge : edges) {
      if (!edge || !is_member[edge.node]) {
        edge.node = edge ? numbers[edge.node] : -1;
        continue;
      }
      const auto [found, is_new] = outputs.try_emplace(edge, static_cast<int>(outputs.size()));
      if (is_new) body.results.push_back(inside[edge]);
      edge = {call_number, found->second};
    }
  };
  for (const bool is_early : {true, false}) {
    for (int index = 0; index < count; ++index) {
      if (is_member[index] || precedes_call[index] != is_early) continue;
      relink(graph.nodes[index].inputs);
      numbers[index] = outer.add(std::move(graph.nodes[index])).node;
    }
    if (!is_early) break;
    relink(call.inputs);
    call_number = outer.add(call).node;
  }
  relink(outer.results = graph.results);
  for (const int argument : graph.arguments) outer.arguments.push_back(numbers[argument]);
  for (const Edge& result : body.results) outer.nodes[call_number].types.push_back(body.type(result));
  outer.nodes[call_number].bodies = {std::make_shared<const Graph>(std::move(body))};
  graph = std::move(outer);
}

}  // namespace fragflow
