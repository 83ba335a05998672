#include "runtime/graph/passes/fused_op.h"

#include <map>

#include "runtime/core/signature.h"
#include "runtime/ops/elementwise.h"

namespace fragflow {
namespace {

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
                       .inputs = {"inputs..."},
                       .dtypes = kReal,
                       .infer = infer<fused_type>,
                       .run = kernel<run_fused>,
                       .width = WidthRule::narrows};

Term bind_input(FusedGroup& group, std::size_t input, DType dtype, bool as_uniform) {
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
        terms[edge] = bind_input(group, fused.inputs.size(), graph.type(edge)->dtype, is_uniform(graph, edge));
        fused.inputs.push_back(edge);
      }
      if (edge) inputs[i] = terms[edge];
    }
    const Term term = elementwise_term(*node.op, inputs, node.attrs, group.formula.uniforms);
    const std::string name = fmt::format("term{}", count++);
    group.formula.code +=
        fmt::format("{} {} = {};\n", term.dtype == DType::float32 ? "float" : "int", name, term.expression);
    terms[{member}] = {name, term.dtype};
  }
  group.formula.code += fmt::format("result = {};", terms[{*members.rbegin()}].expression);
  group.formula.results[0].dtype = group.result.dtype;
  fused.attrs = std::make_shared<const FusedGroup>(std::move(group));
  return fused;
}

}  // namespace fragflow
