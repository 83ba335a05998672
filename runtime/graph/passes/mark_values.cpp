#include <algorithm>

#include "runtime/backend/host_tensor.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

std::int64_t output_elements(const Node& node) {
  std::int64_t total = 0;
  for (const std::optional<TensorType>& type : node.types) total += type->shape.elements();
  return total;
}

/// Keeping a large tensor that was made from little, such as zeros the size of a batch, costs more than it saves.
bool is_worth_keeping(const Graph& graph, const Node& node) {
  constexpr std::int64_t kAlwaysKept = 1 << 16;
  std::int64_t read = 0;
  for (const Edge& edge : node.inputs) read += edge ? graph.type(edge)->shape.elements() : 0;
  return output_elements(node) <= std::max(kAlwaysKept, 2 * read);
}

void mark_computed(const Graph& graph, Node& node) {
  const auto all_inputs = [&](bool Node::*mark, bool wanted) {
    return std::ranges::all_of(node.inputs,
                               [&](const Edge& edge) { return !edge || graph.from(edge).*mark == wanted; });
  };
  const bool has_kernel = !node.op->is_composite() && node.types[0];
  const bool passes_gradient = !has_kernel || kDifferentiable.contains(node.types[0]->dtype) || node.types.size() > 1;
  node.is_watched = passes_gradient && !node.is(kStopGradient) && !all_inputs(&Node::is_watched, false);
  if (!has_kernel) return;
  node.is_steady = !node.op->is_random && all_inputs(&Node::is_steady, true) && is_worth_keeping(graph, node);
  node.is_on_host = node.op->on_host.call != nullptr && all_inputs(&Node::is_on_host, true) &&
                    output_elements(node) <= kMaxHostElements;
}

}  // namespace

void mark_values(Graph& graph, const std::vector<ArgumentKind>& arguments,
                 const std::function<bool(const Variable&)>& is_watched) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    graph.nodes[graph.arguments[i]].is_on_host = arguments[i].is_on_host;
    graph.nodes[graph.arguments[i]].is_watched = arguments[i].is_watched;
  }
  for (Node& node : graph.nodes) {
    if (node.is(kConstant)) {
      node.is_steady = true;
      node.is_on_host = is_small_host_value(node.attrs_as<Tensor>());
    } else if (node.is(kWeight)) {
      node.is_watched = is_watched(node.attrs_as<Variable>());
      node.is_steady = !node.is_watched;
    } else if (!node.is(kArgument)) {
      mark_computed(graph, node);
    }
  }
}

}  // namespace fragflow
