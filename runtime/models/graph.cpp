#include "runtime/models/graph.h"

#include <charconv>

namespace fragflow {
namespace {

Edge append_node(Graph& graph, Node node) {
  const int index = static_cast<int>(graph.main.nodes.size());
  if (node.name.empty())
    node.name = fmt::format("{}{}{}_{}", graph.scope, graph.scope.empty() ? "" : "/", node.op, index);
  graph.main.nodes.push_back(std::move(node));
  return {index};
}

Edge append_weight(Graph& graph, Weight weight) {
  const Edge edge =
      append_node(graph, {.name = weight.name, .op = "Const", .weight = static_cast<int>(graph.weights.size())});
  weight.name = graph.main.nodes.back().name;
  graph.weights.push_back(std::move(weight));
  return edge;
}

}  // namespace

Edge Graph::input(const TensorSpec& spec) {
  const Edge edge = append_node(*this, {.name = spec.name, .op = "Placeholder", .attrs = {{"dtype", spec.dtype}}});
  if (spec.shape) main.nodes.back().attrs["shape"] = *spec.shape;
  main.arguments.push_back(edge.node);
  inputs.push_back(spec);
  return names[spec.name] = edge;
}

void Graph::output(const TensorSpec& spec, Edge edge) {
  main.results.push_back(edge);
  outputs.push_back(spec);
  names.try_emplace(spec.name, edge);
}

Edge Graph::variable(const Variable& variable, Weight::Role role, bool frozen) {
  return append_weight(*this, {.name = variable.name(), .role = role, .frozen = frozen, .variable = variable});
}

Edge Graph::constant(HostTensor value) { return append_weight(*this, {.constant = std::move(value)}); }

Edge Graph::add(std::string op, std::vector<Edge> inputs, Attrs attrs) {
  return append_node(*this, {.op = std::move(op), .inputs = std::move(inputs), .attrs = std::move(attrs)});
}

Edge Graph::call(Call code, std::vector<Edge> inputs, int outputs) {
  const Edge edge = add("Call", std::move(inputs), {{"outputs", outputs}});
  main.nodes.back().call = std::move(code);
  return edge;
}

Edge Graph::in_training(Edge inference, Edge training, std::optional<Edge> gate) {
  const Edge edge = add("InTraining", {inference, training});
  if (gate) main.nodes.back().weight = main.nodes[gate->node].weight;
  return edge;
}

Edge Graph::find(std::string_view name) const {
  if (const auto alias = output_aliases.find(name); alias != output_aliases.end() && !names.contains(name)) {
    name = alias->second;
  }
  if (const auto found = names.find(name); found != names.end()) return found->second;
  const auto [node, output] = split_edge_name(name);
  const auto found = names.find(node);
  // A layer's outputs all have names of their own.
  if (found == names.end() || (architecture && output != 0)) {
    throw invalid_argument("the model has no {} named {}", architecture ? "layer" : "node", name);
  }
  return {found->second.node, found->second.output + output};
}

std::pair<std::string_view, int> split_edge_name(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  std::uint16_t output = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, output);
  if (error != std::errc{} || stop != end) return {name, 0};
  return {name.substr(0, colon), output};
}

}  // namespace fragflow
