#include <algorithm>
#include <map>
#include <set>

#include "runtime/graph/passes/fused_op.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/ops/elementwise.h"

namespace fragflow {
namespace {

/// Bounds the length of a shader.
constexpr std::size_t kMaxFusedNodes = 64;

bool can_fuse(const Graph& graph, const Node& node) {
  if (node.op->fusion == Fusion::none || !node.types[0] || node.is_on_host) return false;
  // A loss may want the logits behind it.
  if (node.is_watched && node.is(elementwise_op("Sigmoid"))) return false;
  const auto suits = [&](const Edge& edge) { return !edge || graph.type(edge)->dtype != DType::complex64; };
  return node.types[0]->dtype != DType::complex64 && std::ranges::all_of(node.inputs, suits);
}

/// Whether a tape would keep the input with this name, or the "output", for one of a node's gradients.
bool tape_saves(const Graph& graph, const Node& node, std::string_view name) {
  for (std::size_t i = 0; i < node.inputs.size() && node.is_watched; ++i) {
    const GradientDef* gradient =
        node.inputs[i] && graph.from(node.inputs[i]).is_watched ? node.op->gradient_at(i) : nullptr;
    if (gradient != nullptr && std::ranges::count(gradient->saves, name) > 0) return true;
  }
  return false;
}

/// Grows a group backwards from an elementwise node. A node joins once all its readers are elementwise members, so a
/// group has one result, computes nothing twice, and can run where its last member did.
std::set<int> grow_group(const Graph& graph, int root, const std::vector<int>& readers) {
  const Node& last = graph.nodes[root];
  std::set<int> members;
  std::set<Edge> operands;
  std::map<int, int> readers_inside;
  bool has_product = false;
  for (std::set<int, std::greater<>> ready{root}; !ready.empty() && members.size() < kMaxFusedNodes;) {
    const int index = ready.extract(ready.begin()).value();
    const Node& node = graph.nodes[index];
    // A smaller value would be computed again for each element that it broadcasts to, and a steady one at each run.
    if (!can_fuse(graph, node) || node.types[0]->shape != last.types[0]->shape || node.is_steady != last.is_steady)
      continue;
    if (index != root && tape_saves(graph, node, "output")) continue;
    const bool is_product = node.op->fusion == Fusion::takes_epilogue;
    std::set<Edge> grown = operands;
    grown.erase({index});
    for (const Edge& edge : node.inputs) {
      if (edge && !is_uniform(graph, edge)) grown.insert(edge);
    }
    if ((is_product && has_product) || grown.size() > Formula::kMaxOperands) continue;
    members.insert(index);
    operands = std::move(grown);
    has_product = has_product || is_product;
    for (std::size_t i = 0; i < node.inputs.size() && !is_product; ++i) {
      const Edge& edge = node.inputs[i];
      if (edge && !tape_saves(graph, node, node.op->input_name(i)) && ++readers_inside[edge.node] == readers[edge.node])
        ready.insert(edge.node);
    }
  }
  return operands.empty() ? std::set<int>{} : members;
}

}  // namespace

void fuse(Graph& graph, bool keeps_logits) {
  const std::vector<int> readers = count_readers(graph);
  std::vector<bool> is_taken(graph.nodes.size());
  for (const Edge& result : keeps_logits ? graph.results : Edges{}) {
    if (result && graph.from(result).is(elementwise_op("Sigmoid"))) is_taken[result.node] = true;
  }
  for (int root = static_cast<int>(graph.nodes.size()) - 1; root >= 0; --root) {
    if (is_taken[root] || graph.nodes[root].op->fusion != Fusion::elementwise) continue;
    const std::set<int> members = grow_group(graph, root, readers);
    if (members.size() < 2) continue;
    for (const int member : members) is_taken[member] = true;
    graph.nodes[root] = fused_node(graph, members);
  }
}

}  // namespace fragflow
