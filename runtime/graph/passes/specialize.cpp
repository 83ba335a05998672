#include <algorithm>

#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/views.h"

// Traces the graph again, on symbols whose lengths are all known. Constants are real tensors here, so `apply` itself
// does the shape arithmetic.

namespace fragflow {
namespace {

/// Throws `NeedsValues` for a node that must wait for a run.
Tensors trace_node(Tracer& tracer, const Node& node, const Tensors& inputs) {
  if (node.is(kConstant)) return {node.attrs_as<Tensor>()};
  if (node.is(kWeight)) return {tracer.weight(node.attrs_as<Variable>())};
  if (node.is(kIdentity)) return inputs;
  if (node.is(kWiden)) return {widen(inputs[0], node.attrs_as<Width>())};
  if (node.is(kEffect)) return tracer.add({.op = node.op, .attrs = node.attrs, .types = {type_of(inputs[0])}}, inputs);
  if (!node.is(kComposite)) return apply_all(*node.op, inputs, node.attrs);
  Tensors outputs = composite_of(node).function(inputs);
  if (std::ranges::any_of(outputs, is_object)) throw NeedsValues{};
  if (outputs.size() < node.types.size()) {
    throw invalid_argument("gave {} outputs, expected {}", outputs.size(), node.types.size());
  }
  return outputs;
}

Tensors specialize_node(Tracer& tracer, const Node& node, const Tensors& inputs) {
  const auto has_type = [&](const Tensor& input) { return tracer.has_type(input); };
  if (node.bodies.empty() && std::ranges::all_of(inputs, has_type)) {
    try {
      return within_node(node, [&] { return trace_node(tracer, node, inputs); });
    } catch (const NeedsValues&) {  // What it added so far is read by nothing.
    }
  }
  Node untyped = node;
  std::ranges::fill(untyped.types, std::nullopt);
  return tracer.add(std::move(untyped), inputs);
}

}  // namespace

Graph specialize(const Graph& graph, const std::vector<ArgumentKind>& arguments,
                 const std::optional<Backend>& backend) {
  if (arguments.size() != graph.arguments.size()) {
    throw invalid_argument("the function takes {} arguments, but got {}", graph.arguments.size(), arguments.size());
  }
  Tracer tracer{{backend}};
  std::vector<Tensors> values(graph.nodes.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor symbol = tracer.argument(arguments[i].type);
    values[graph.arguments[i]] = {arguments[i].is_absent ? Tensor{} : symbol};
  }
  const auto values_at = [&](const Edges& edges) {
    Tensors tensors;
    for (const Edge& edge : edges) tensors.push_back(edge ? values[edge.node][edge.output] : Tensor{});
    return tensors;
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    tracer.origin = node.origin;
    if (!node.is(kArgument)) values[index] = specialize_node(tracer, node, values_at(node.inputs));
  }
  return tracer.finish(values_at(graph.results));
}

}  // namespace fragflow
