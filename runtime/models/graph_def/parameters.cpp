#include "runtime/models/graph_def/parameters.h"

#include <algorithm>
#include <set>

#include "runtime/models/ops/op_table.h"

namespace fragflow {
namespace {

bool is_op_among(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node.op) != ops.end();
}

bool is_fused_product(const Node& node) {
  return node.op.starts_with("_Fused") || node.op == "FusedDepthwiseConv2dNative";
}

bool is_product_node(const Node& node) {
  const auto def = op_table().find(node.op);
  return (def != op_table().end() && def->second.product) || is_fused_product(node) ||
         is_op_among(node, {"Einsum", "Dilation2D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"});
}

/// The inputs of a node that are trained if they are weights.
std::vector<Edge> trained_inputs(const Function& function, const Node& node) {
  const std::vector<Edge>& in = node.inputs;
  if (is_fused_product(node) && in.size() > 3) return {in.begin(), in.begin() + 3};
  if (is_product_node(node) || node.op == "BiasAdd") return in;
  if (is_op_among(node, {"Gather", "GatherV2"})) return {in[0]};
  // A converter writes a bias as an Add after the product, or after the scale that was its batch normalisation.
  const auto is_product = [&](const Edge& edge) { return is_product_node(function.nodes[edge.node]); };
  const auto is_scaled_product = [&](const Edge& edge) {
    const Node& from = function.nodes[edge.node];
    return is_product(edge) || (from.op == "Mul" && std::any_of(from.inputs.begin(), from.inputs.end(), is_product));
  };
  if (is_op_among(node, {"Add", "AddV2"}) && std::any_of(in.begin(), in.end(), is_scaled_product)) return in;
  return {};
}

using NodeInFunction = std::pair<const Function*, const Node*>;

std::multimap<std::string, NodeInFunction> find_callers(const std::vector<const Function*>& functions) {
  std::multimap<std::string, NodeInFunction> callers;
  for (const Function* function : functions) {
    for (const Node& node : function->nodes) {
      for (const std::string* name : callees(node)) callers.emplace(*name, NodeInFunction{function, &node});
    }
  }
  return callers;
}

}  // namespace

void mark_parameters(Graph& graph) {
  std::vector<const Function*> functions{&graph.main};
  for (const Function& function : graph.library) functions.push_back(&function);
  const auto callers = find_callers(functions);

  std::set<NodeInFunction> seen;
  std::vector<NodeInFunction> stack;
  const auto follow = [&](const Function* function, const Edge& edge) {
    const NodeInFunction from{function, &function->nodes[edge.node]};
    if (seen.insert(from).second) stack.push_back(from);
  };
  for (const Function* function : functions) {
    for (const Node& node : function->nodes) {
      for (const Edge& edge : trained_inputs(*function, node)) follow(function, edge);
    }
  }
  while (!stack.empty()) {
    const auto [function, node] = stack.back();
    stack.pop_back();
    if (node->weight >= 0 && graph.weights[node->weight].variable) {
      graph.weights[node->weight].role = Weight::Role::parameter;
    } else if (is_op_among(*node,
                           {"Identity", "Enter", "Switch", "Reshape", "Transpose", "ExpandDims", "Squeeze", "Cast"})) {
      follow(function, node->inputs[0]);
    } else if (node->op == "Placeholder" && function != &graph.main) {
      // A function's arguments are its first nodes, and the last inputs of its caller.
      const auto from_end = std::ssize(function->arguments) - (node - function->nodes.data());
      for (auto [call, end] = callers.equal_range(function->name); call != end; ++call) {
        const std::vector<Edge>& given = call->second.second->inputs;
        if (from_end > 0 && from_end <= std::ssize(given)) follow(call->second.first, *(given.end() - from_end));
      }
    }
  }
}

}  // namespace fragflow
