#include "runtime/formats/tfjs/parameters.h"

#include <algorithm>
#include <set>

namespace fragflow {
namespace {

bool is_op_among(const NodeDef& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), node.op) != ops.end();
}

bool is_fused_product(const NodeDef& node) {
  return node.op.starts_with("_Fused") || node.op == "FusedDepthwiseConv2dNative";
}

bool is_product_node(const NodeDef& node) {
  return is_fused_product(node) || node.op.starts_with("BatchMatMul") ||
         is_op_among(node, {"MatMul", "Conv2D", "Conv3D", "DepthwiseConv2d", "DepthwiseConv2dNative", "Einsum",
                            "Dilation2D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"});
}

/// The inputs of a node that are trained if they are weights.
std::vector<Edge> trained_inputs(const FunctionDef& function, const NodeDef& node) {
  const std::vector<Edge>& in = node.inputs;
  if (is_fused_product(node) && in.size() > 3) return {in.begin(), in.begin() + 3};
  if (is_product_node(node) || is_op_among(node, {"BiasAdd", "BiasAddV1"})) return in;
  if (is_op_among(node, {"Gather", "GatherV2"})) return {in[0]};
  // A converter writes a bias as an Add after the product, or after the scale that was its batch normalisation.
  const auto is_product = [&](const Edge& edge) { return is_product_node(function.nodes[edge.node]); };
  const auto is_scaled_product = [&](const Edge& edge) {
    const NodeDef& from = function.nodes[edge.node];
    return is_product(edge) || (from.op == "Mul" && std::any_of(from.inputs.begin(), from.inputs.end(), is_product));
  };
  if (is_op_among(node, {"Add", "AddV2"}) && std::any_of(in.begin(), in.end(), is_scaled_product)) return in;
  return {};
}

using NodeInFunction = std::pair<const FunctionDef*, const NodeDef*>;

std::multimap<std::string, NodeInFunction> find_callers(const std::vector<const FunctionDef*>& functions) {
  std::multimap<std::string, NodeInFunction> callers;
  for (const FunctionDef* function : functions) {
    for (const NodeDef& node : function->nodes) {
      const auto add = [&](const FunctionName& callee) {
        callers.emplace(callee.name, NodeInFunction{function, &node});
      };
      for (const auto& [name, attr] : node.attrs) {
        if (const auto* one = std::get_if<FunctionName>(&attr)) add(*one);
        if (const auto* many = std::get_if<std::vector<FunctionName>>(&attr)) std::ranges::for_each(*many, add);
      }
    }
  }
  return callers;
}

}  // namespace

void mark_parameters(const GraphDef& graph, std::vector<Weight>& weights) {
  std::vector<const FunctionDef*> functions{&graph.main};
  for (const FunctionDef& function : graph.library) functions.push_back(&function);
  const auto callers = find_callers(functions);

  std::set<NodeInFunction> seen;
  std::vector<NodeInFunction> stack;
  const auto follow = [&](const FunctionDef* function, const Edge& edge) {
    const NodeInFunction from{function, &function->nodes[edge.node]};
    if (seen.insert(from).second) stack.push_back(from);
  };
  for (const FunctionDef* function : functions) {
    for (const NodeDef& node : function->nodes) {
      for (const Edge& edge : trained_inputs(*function, node)) follow(function, edge);
    }
  }
  while (!stack.empty()) {
    const auto [function, node] = stack.back();
    stack.pop_back();
    if (node->weight >= 0) {
      weights[node->weight].role = Weight::Role::parameter;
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
