#include <algorithm>
#include <bit>
#include <set>

#include "base/shapes.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/nn/function_tracer.h"
#include "runtime/ops/creation.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tape/user_ops.h"

namespace fragflow {
namespace {

/// Where a length that was used as a number would show.
struct Fingerprint {
  std::vector<std::optional<Shape>> shapes;
  /// The bits of every lone number.
  std::set<std::uint64_t> numbers{0};

  void add(double number) { numbers.insert(std::bit_cast<std::uint64_t>(number)); }

  void add(const Node& node) {
    if (node.is(kFill)) add(node.attrs_as<FillAttrs>().value);
    if (node.is(kConstant) && node.attrs_as<Tensor>().elements() == 1) add(host_values(node.attrs_as<Tensor>()).at(0));
    if (const auto* attrs = std::any_cast<ElementwiseAttrs>(&node.attrs)) {
      for (const std::optional<double>& number : attrs->numbers) add(number.value_or(0));
    }
    if (!node.is(kUserProgram)) return;
    const ProgramSpec& spec = node.attrs_as<SharedProgram>()->spec();
    add(static_cast<double>(spec.iterations));
    for (const auto* parameters : {&spec.constants, &spec.uniforms}) {
      for (const ShaderParameter& parameter : *parameters) {
        for (const std::int32_t word : parameter.value.words()) add(word);
      }
    }
  }

  bool operator==(const Fingerprint&) const = default;
};

Fingerprint fingerprint_of(const ModelGraph& model, const std::vector<TensorSpec>& inputs, bool training) {
  Graph graph = model.graph;
  choose_mode(graph, training, [](const Variable&) { return false; });
  prune(graph);
  std::vector<ArgumentKind> kinds;
  for (const TensorSpec& input : inputs) kinds.push_back({.type = TensorType{input.dtype, *input.shape}});
  graph = specialize(graph, kinds, model.backend);
  prune(graph);
  Fingerprint print;
  for (const Edge& result : graph.results) {
    print.shapes.push_back(graph.type(result) ? std::optional{graph.type(result)->shape} : std::nullopt);
  }
  for (const Node& node : graph.nodes) {
    // An integer constant may also be shape arithmetic that has to wait for a run, behind a loop.
    if (!node.is(kConstant) || node.types[0]->dtype == DType::float32) print.add(node);
    if (node.op->fusion != Fusion::elementwise || !node.types[0]) continue;
    for (const Edge& edge : node.inputs) {
      if (edge) print.add(graph.from(edge));
    }
  }
  return print;
}

}  // namespace

void check_free_lengths(const ModelGraph& model, const ModelFunction& function) {
  if (std::ranges::all_of(model.inputs, [](const TensorSpec& input) { return is_known(*input.shape); })) return;
  // A function may refuse a length, as too short for its windows or too long for its tables.
  for (const int length : {3, 32, 256}) {
    std::vector<TensorSpec> inputs = model.inputs;
    for (TensorSpec& input : inputs) {
      std::vector<int> dims = input.shape->dims();
      std::ranges::replace(dims, kUnknownLength, length);
      input.shape = dims;
    }
    std::optional<ModelGraph> fixed;
    try {
      fixed = trace_function(model.backend, inputs, function);
    } catch (const Error&) {
      continue;
    }
    std::string detail;
    try {
      const auto agrees = [&](bool training) {
        return fingerprint_of(model, inputs, training) == fingerprint_of(*fixed, inputs, training);
      };
      if (agrees(false) && agrees(true)) return;
    } catch (const Error& error) {
      detail = fmt::format(" ({})", error.what());
    }
    throw invalid_argument(
        "the function does something else when the free lengths are {}{}. It computes with a length that is -1 "
        "while it is traced: use ops that need none, such as mean, or give the input a fixed length",
        length, detail);
  }
}

}  // namespace fragflow
