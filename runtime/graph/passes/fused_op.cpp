#include "runtime/graph/passes/fused_op.h"

#include <algorithm>
#include <map>

#include "base/scoped_value.h"
#include "runtime/backend/engine.h"
#include "runtime/core/apply.h"
#include "runtime/ops/elementwise.h"

namespace fragflow {
namespace {

/// A node of a group as a tape is to see it. An input is the group's own from 0 up, that of an earlier member counted
/// back from -1, or absent.
struct TapedMember {
  const OpDef* op;
  std::any attrs;
  TensorType result;
  std::vector<std::optional<int>> inputs{};
};

/// The formula's names count up in order of use, so groups that do the same share a shader.
struct FusedGroup {
  Formula formula{.name = "FusedElementwiseProgram"};
  /// The input behind each operand.
  std::vector<std::size_t> operand_inputs{};
  /// The uniforms that stand for scalars on the host, each with its input.
  std::vector<std::pair<std::size_t, std::size_t>> scalar_inputs{};
  TensorType result{};
  /// The product, if there is one, and where its inputs begin.
  std::optional<Node> product{};
  std::size_t first_factor = 0;
  /// Empty unless a tape watches.
  std::vector<TapedMember> taped{};
};
using SharedGroup = std::shared_ptr<const FusedGroup>;

TensorType fused_type(const SharedGroup& group) { return group->result; }

Tensor run_fused(const OpCall& call, const SharedGroup& group) {
  Formula formula = group->formula;
  for (std::size_t i = 0; i < formula.operands.size(); ++i)
    formula.operands[i].tensor = call.inputs[group->operand_inputs[i]];
  for (const auto& [uniform, input] : group->scalar_inputs)
    formula.uniforms[uniform].value = scalar_uniform(call.inputs[input]);
  if (!group->product) return evaluate(formula);
  const Node& product = *group->product;
  const auto first = call.inputs.begin() + static_cast<std::ptrdiff_t>(group->first_factor);
  const Tensors factors{first, first + std::ssize(product.inputs)};
  return product.op->run.call({*product.op, factors, product.attrs, call.backend, {*product.types[0]}, &formula})[0];
}

/// Its width is that of its last node, which its type has.
constexpr OpDef kFused{.name = "Fused",
                       .inputs = {"inputs?..."},
                       .dtypes = kReal,
                       .infer = infer<fused_type>,
                       .run = kernel<run_fused>,
                       .width = WidthRule::narrows};

/// Runs the group as one, and tells the tapes of each member. No gradient reads the values between, so symbols will do.
Tensor run_fused_on_tape(const OpCall& call, const SharedGroup& group) {
  std::vector<Recorder*>& tapes = Engine::of(*call.backend).tapes;
  Tensor result;
  {
    const ScopedValue unrecorded{tapes, {}};
    result = apply_op(kFused, call.inputs, group);
  }
  Tensors values;
  for (const TapedMember& member : group->taped) {
    Tensors inputs;
    for (const std::optional<int>& from : member.inputs) {
      inputs.push_back(!from ? Tensor{} : *from >= 0 ? call.inputs[*from] : values.end()[*from]);
    }
    values.push_back(&member == &group->taped.back() ? result : make_symbol(member.result, call.backend));
    for (Recorder* tape : tapes) tape->record({*member.op, inputs, member.attrs, call.backend}, {values.back()});
  }
  return result;
}

constexpr OpDef kFusedOnTape{
    .name = "Fused", .inputs = {"inputs?..."}, .dtypes = kReal, .run = kernel<run_fused_on_tape>};

std::vector<TapedMember> taped_members(const Graph& graph, const std::set<int>& members, const Edges& inputs) {
  std::vector<TapedMember> taped;
  for (auto member = members.begin(); member != members.end(); ++member) {
    const Node& node = graph.nodes[*member];
    taped.push_back({node.op, node.attrs, *node.types[0]});
    for (const Edge& edge : node.inputs) {
      const auto inner = members.find(edge.node);
      const auto from =
          inner != members.end() ? -std::distance(inner, member) : std::ranges::find(inputs, edge) - inputs.begin();
      taped.back().inputs.push_back(edge ? std::optional{static_cast<int>(from)} : std::nullopt);
    }
  }
  return taped;
}

Term bind_term(FusedGroup& group, std::size_t input, DType dtype, bool as_uniform) {
  Formula& formula = group.formula;
  if (as_uniform) {
    const std::string name = fmt::format("scalar{}", group.scalar_inputs.size());
    group.scalar_inputs.emplace_back(formula.uniforms.size(), input);
    formula.uniforms.push_back({name, 0});
    return {"$" + name, dtype};
  }
  group.operand_inputs.push_back(input);
  formula.operands.push_back({fmt::format("operand{}", formula.operands.size()), {}});
  return {formula.operands.back().name, dtype};
}

}  // namespace

bool is_uniform(const Graph& graph, const Edge& edge) {
  return graph.from(edge).is_on_host && graph.type(edge)->shape.rank() == 0;
}

Node fused_node(const Graph& graph, const std::set<int>& members) {
  const Node& last = graph.nodes[*members.rbegin()];
  Node fused{.op = &kFused, .types = last.types, .origin = last.origin, .is_steady = last.is_steady};
  FusedGroup group{.result = *last.types[0]};
  std::map<Edge, Term> terms;
  for (int count = 0; const int member : members) {
    const Node& node = graph.nodes[member];
    if (node.op->fusion == Fusion::takes_epilogue) {
      terms[{member}] = {"value", node.types[0]->dtype};
      group.product = node;
      group.first_factor = fused.inputs.size();
      fused.inputs.insert(fused.inputs.end(), node.inputs.begin(), node.inputs.end());
      fused.origin = node.origin;
      continue;
    }
    Edges edges = node.inputs;
    const bool commutes = node.is(elementwise_op("Add")) || node.is(elementwise_op("Multiply"));
    if (commutes && edges[0] && !terms.contains(edges[0]) && terms.contains(edges[1])) std::swap(edges[0], edges[1]);
    Terms inputs;
    for (std::size_t i = 0; i < edges.size(); ++i) {
      const Edge& edge = edges[i];
      if (edge && !terms.contains(edge)) {
        terms[edge] = bind_term(group, fused.inputs.size(), graph.type(edge)->dtype, is_uniform(graph, edge));
        fused.inputs.push_back(edge);
      }
      if (!edge) continue;
      inputs[i] = terms[edge];
      // What comes from a texture or a sum tells a driver nothing, unless it comes twice.
      const bool is_computed = members.contains(edge.node) && graph.from(edge).op->fusion == Fusion::elementwise;
      inputs[i]->is_opaque = !is_computed && std::count(edges.begin(), edges.end(), edge) == 1;
    }
    const Term term = elementwise_term(*node.op, inputs, node.attrs, group.formula.uniforms);
    const std::string name = fmt::format("term{}", count++);
    group.formula.code +=
        fmt::format("{} {} = {};\n", term.dtype == DType::float32 ? "float" : "int", name, term.expression);
    terms[{member}] = {name, term.dtype};
  }
  group.formula.code += fmt::format("result = {};", terms[{*members.rbegin()}].expression);
  group.formula.results[0].dtype = group.result.dtype;
  if (last.is_watched) {
    fused.op = &kFusedOnTape;
    fused.is_watched = true;
    group.taped = taped_members(graph, members, fused.inputs);
  }
  fused.attrs = std::make_shared<const FusedGroup>(std::move(group));
  return fused;
}

}  // namespace fragflow
