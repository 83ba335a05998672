#include "runtime/formats/common/call_composites.h"

#include <vector>

#include "base/errors.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

Tensors call_composites(const Graph& graph, const Tensors& arguments) {
  if (arguments.size() != graph.arguments.size()) {
    throw invalid_argument("a subgraph takes {} inputs, expected {}", graph.arguments.size(), arguments.size());
  }
  std::vector<Tensors> values(graph.nodes.size());
  const auto values_at = [&](const Edges& edges) {
    Tensors tensors;
    for (const Edge& edge : edges) tensors.push_back(edge ? values[edge.node][edge.output] : Tensor{});
    return tensors;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) values[graph.arguments[i]] = {arguments[i]};
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.is(kArgument)) continue;
    values[index] = within_node(node, [&]() -> Tensors {
      if (node.is(kConstant)) return {node.attrs_as<Tensor>()};
      if (node.is(kWeight)) return {node.attrs_as<Variable>()};
      if (!node.is(kComposite)) throw unimplemented("it is control flow, expected only plain ops in this subgraph");
      return composite_of(node).function(values_at(node.inputs));
    });
  }
  return values_at(graph.results);
}

}  // namespace fragflow
