#include <algorithm>
#include <utility>

#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/views.h"

// Traces the graph again, on symbols whose lengths are all known. Constants are real tensors here, so `apply` itself
// does the shape arithmetic. A branch or a short loop that this arithmetic decides is replaced by what it runs.

namespace fragflow {
namespace {

/// A loop is unrolled only if it ends before this many nodes are traced.
constexpr int kMaxUnrolledNodes = 1024;

/// Throws `NeedsValues` for a node that must wait for a run.
Tensors trace_node(Tracer& tracer, const Node& node, Tensors inputs) {
  if (node.is(kConstant)) return {node.attrs_as<Tensor>()};
  if (node.is(kWeight)) return {tracer.weight(node.attrs_as<Variable>())};
  if (node.is(kIdentity)) return inputs;
  if (node.is(kWiden)) return {widen(inputs[0], node.attrs_as<WidenAttrs>().width)};
  if (node.is(kEffect)) return tracer.add({.op = node.op, .attrs = node.attrs, .types = {type_of(inputs[0])}}, inputs);
  if (!node.is(kComposite)) return apply_all(*node.op, inputs, node.attrs);
  Tensors outputs = composite_of(node).function(std::move(inputs));
  if (outputs.size() < node.types.size()) {
    throw invalid_argument("gave {} outputs, expected {}", outputs.size(), node.types.size());
  }
  return outputs;
}

/// What a node is traced on.
struct Specialized {
  Tensor tensor{};
  /// If `tensor` is a symbol for an object whose contents are known now, such as a list of symbols, that object.
  Tensor object{};
};

class Specializer {
 public:
  using Values = std::vector<Specialized>;

  explicit Specializer(Tracer& tracer) : tracer_{tracer} {}

  Values trace(const Graph& graph, Values arguments) {
    if (arguments.size() != graph.arguments.size()) {
      throw invalid_argument("the function takes {} arguments, but got {}", graph.arguments.size(), arguments.size());
    }
    std::vector<Values> values(graph.nodes.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) values[graph.arguments[i]] = {std::move(arguments[i])};
    // An object's last reader gets it for itself, and so need not copy it.
    std::vector<int> readers = count_readers(graph);
    const auto take = [&](const Edges& edges) {
      Values taken;
      for (const Edge& edge : edges) {
        taken.push_back(edge ? values[edge.node][edge.output] : Specialized{});
        if (edge && --readers[edge.node] == 0) values[edge.node].clear();
      }
      return taken;
    };
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      if (!node.is(kArgument)) values[index] = specialize_node(node, take(node.inputs));
    }
    return take(graph.results);
  }

  static Tensors tensors_of(const Values& values) {
    Tensors tensors;
    for (const Specialized& value : values) tensors.push_back(value.tensor);
    return tensors;
  }

 private:
  bool are_known(const Values& values) const {
    return std::ranges::all_of(
        values, [&](const Specialized& value) { return value.object.defined() || tracer_.has_type(value.tensor); });
  }

  Values specialize_node(const Node& node, Values inputs) {
    ++traced_nodes_;
    tracer_.origin = node.origin;
    const Tensors tensors = tensors_of(inputs);
    try {
      return within_node(node, [&] {
        return node.bodies.empty() ? trace_op(node, std::move(inputs)) : trace_control_flow(node, std::move(inputs));
      });
    } catch (const NeedsValues&) {  // What it added so far is read by nothing.
      return leave_to_run(node, tensors);
    }
  }

  Values leave_to_run(Node node, const Tensors& inputs) {
    tracer_.origin = node.origin;
    std::ranges::fill(node.types, std::nullopt);
    Values outputs;
    for (const Tensor& output : tracer_.add(std::move(node), inputs)) outputs.push_back({output});
    return outputs;
  }

  Values trace_op(const Node& node, Values inputs) {
    if (!are_known(inputs)) throw NeedsValues{};
    Tensors known;
    for (Specialized& input : inputs) known.push_back(input.object.defined() ? std::move(input.object) : input.tensor);
    const Tensors given = trace_node(tracer_, node, std::move(known));
    // Each run makes its own objects, if a node that could not be traced reads them.
    Values outputs =
        std::ranges::any_of(given, is_object) ? leave_to_run(node, tensors_of(inputs)) : Values(node.types.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      (is_object(given[i]) ? outputs[i].object : outputs[i].tensor) = given[i];
    return outputs;
  }

  static bool known_truth(const Values& values) {
    if (values.empty() || !is_on_host(values[0].tensor)) throw NeedsValues{};
    return is_true(values[0].tensor);
  }

  Values trace_control_flow(const Node& node, Values values) {
    if (node.is(kIf)) {
      const Graph& branch = *node.bodies[known_truth(values) ? 0 : 1];
      values.erase(values.begin());
      values = trace(branch, std::move(values));
    } else if (node.is(kWhile) && !values.empty() && values[0].tensor.defined()) {
      for (const std::int64_t end = traced_nodes_ + kMaxUnrolledNodes;;) {
        if (!are_known(values)) throw NeedsValues{};
        if (!known_truth(trace(*node.bodies[0], values))) break;
        if (++traced_nodes_ > end) throw NeedsValues{};
        values = trace(*node.bodies[1], std::move(values));
      }
    } else {
      throw NeedsValues{};
    }
    if (values.size() < node.types.size()) throw NeedsValues{};
    return values;
  }

  Tracer& tracer_;
  std::int64_t traced_nodes_ = 0;
};

}  // namespace

Graph specialize(const Graph& graph, const std::vector<ArgumentKind>& arguments,
                 const std::optional<Backend>& backend) {
  Tracer tracer{{backend}};
  Specializer::Values values;
  for (const ArgumentKind& argument : arguments) {
    const Tensor symbol = tracer.argument(argument.type);
    values.push_back({argument.is_absent ? Tensor{} : symbol});
  }
  return tracer.finish(Specializer::tensors_of(Specializer{tracer}.trace(graph, std::move(values))));
}

}  // namespace fragflow
