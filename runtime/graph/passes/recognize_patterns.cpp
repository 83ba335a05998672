#include <cmath>
#include <numbers>

#include "runtime/backend/host_tensor.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/ops/elementwise.h"

// Fusion makes one draw of such a chain anyway, but one op is less work, fuses under a tape, and has a shorter
// gradient.

namespace fragflow {
namespace {

class Patterns {
 public:
  explicit Patterns(const Graph& graph) : graph_{graph}, readers_{count_readers(graph)} {}

  /// The row that a node stands for, and its input.
  std::optional<std::pair<std::string_view, Edge>> match(const Node& node) const {
    if (node.op->fusion != Fusion::elementwise || !node.inputs[0] || !node.types[0]) return {};
    if (node.types[0]->dtype != DType::float32) return {};
    if (const Edge x = relu6_input(node)) return {{"Relu6", x}};
    if (!node.is(elementwise_op("Multiply"))) return {};
    if (node.inputs[0] == node.inputs[1]) return {{"Square", node.inputs[0]}};
    for (const int side : {0, 1}) {
      const Edge a = node.inputs[side];
      const Edge b = node.inputs[1 - side];
      if (a && input_of(b, "Sigmoid") == a) return {{"Swish", a}};
      // x * (0.5 * (1 + erf(x / sqrt(2)))), with the half on either factor.
      if (a && gelu_gate_input(beside(b, "Multiply", 0.5)) == a) return {{"Gelu", a}};
      if (const Edge x = gelu_gate_input(b); x && beside(a, "Multiply", 0.5) == x) return {{"Gelu", x}};
    }
    return {};
  }

 private:
  /// The node of a row that only the pattern reads, or null.
  const Node* inner(const Edge& edge, std::string_view row) const {
    return edge && readers_[edge.node] == 1 && graph_.from(edge).is(elementwise_op(row)) ? &graph_.from(edge) : nullptr;
  }

  Edge input_of(const Edge& edge, std::string_view row) const {
    const Node* node = inner(edge, row);
    return node != nullptr ? node->inputs[0] : Edge{};
  }

  std::optional<double> number_at(const Node& node, int position) const {
    const Edge edge = node.inputs[position];
    if (!edge) return node.attrs_as<ElementwiseAttrs>().numbers[position];
    const Node& from = graph_.from(edge);
    if (!from.is(kConstant) || !is_small_host_value(from.attrs_as<Tensor>()) || from.types[0]->shape.rank() > 0)
      return {};
    return host_values(from.attrs_as<Tensor>()).at(0);
  }

  /// The operand that a binary row has beside a number, which may be the first unless it divides.
  Edge beside(const Edge& edge, std::string_view row, double number) const {
    const Node* node = inner(edge, row);
    for (int position = row == "RealDiv" ? 1 : 0; node != nullptr && position < 2; ++position) {
      const std::optional<double> found = number_at(*node, position);
      if (found && std::abs(*found - number) < 2e-7) return node->inputs[1 - position];
    }
    return {};
  }

  /// The x of `min(relu(x), 6)` or of `max(relu6(x), 0)`. The gradients differ at 6, so a tape keeps them as they are.
  Edge relu6_input(const Node& node) const {
    if (node.is_watched) return {};
    if (node.is(elementwise_op("Minimum")) && number_at(node, 1) == 6) return input_of(node.inputs[0], "Relu");
    return node.is(elementwise_op("Maximum")) && number_at(node, 1) == 0 ? input_of(node.inputs[0], "Relu6") : Edge{};
  }

  /// The x of `1 + erf(x / sqrt(2))`.
  Edge gelu_gate_input(const Edge& edge) const {
    const Edge scaled = input_of(beside(edge, "Add", 1), "Erf");
    const Edge divided = beside(scaled, "RealDiv", std::numbers::sqrt2);
    return divided ? divided : beside(scaled, "Multiply", 1 / std::numbers::sqrt2);
  }

  const Graph& graph_;
  std::vector<int> readers_;
};

}  // namespace

void recognize_patterns(Graph& graph) {
  const Patterns patterns{graph};
  for (Node& node : graph.nodes) {
    const auto found = patterns.match(node);
    if (!found) continue;
    node.op = &elementwise_op(found->first);
    node.attrs = ElementwiseAttrs{};
    node.inputs = {found->second};
    if (node.op->width == WidthRule::widens) node.types[0]->width = std::max(node.types[0]->width, Width::full);
  }
}

}  // namespace fragflow
