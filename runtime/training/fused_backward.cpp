#include "runtime/training/fused_backward.h"

#include <algorithm>

#include "fragflow/normalization.h"
#include "runtime/backend/engine.h"
#include "runtime/core/apply.h"
#include "runtime/executor/cursor.h"
#include "runtime/graph/staging.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/row_norm.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/views.h"
#include "runtime/tape/tape.h"

namespace fragflow {
namespace {

bool is_static(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const Node& node) {
    return node.bodies.empty() && std::ranges::all_of(node.types, [](const auto& type) { return type.has_value(); });
  });
}

std::optional<Squashing> squashing_of(const Node& node) {
  if (node.is(elementwise_op("Sigmoid"))) return Squashing::sigmoid;
  const bool is_softmax =
      node.is(kSoftmax) && is_last_axis(node.attrs_as<SoftmaxAttrs>().axis, node.types[0]->shape.rank());
  return is_softmax ? std::optional{Squashing::softmax} : std::nullopt;
}

/// Applies a graph's nodes again, while a tracer and a tape record them.
class Replay {
 public:
  Replay(const Graph& graph, const std::vector<Variable>& trained, const Backend& backend)
      : tracer{{backend}}, values_(graph.nodes.size()) {
    for (const int argument : graph.arguments) values_[argument] = {tracer.argument(graph.type({argument}))};
    Tensors weights;
    for (const Variable& variable : trained) weights.push_back(tracer.argument(type_of(variable)));
    tape.emplace(weights);
    for (std::size_t index = 0; index < values_.size(); ++index) {
      const Node& node = graph.nodes[index];
      tracer.origin = node.origin;
      if (node.is(kWeight)) {
        const auto found = std::ranges::find(trained, node.attrs_as<Variable>());
        values_[index] = {found != trained.end() ? weights[found - trained.begin()]
                                                 : tracer.weight(node.attrs_as<Variable>())};
      } else if (!node.is(kArgument)) {
        values_[index] = within_node(node, [&] { return apply(node, backend); });
      }
    }
    tracer.origin = nullptr;
  }

  Tensor at(const Edge& edge) const { return edge ? values_[edge.node][edge.output] : Tensor{}; }

  Tracer tracer;
  std::optional<Tape> tape;
  /// Collects the penalties that regularizers put on activations.
  RunContext context;

 private:
  Tensors apply(const Node& node, const Backend& backend) {
    if (node.is(kConstant)) return {node.attrs_as<Tensor>()};
    Tensors inputs;
    for (const Edge& edge : node.inputs) inputs.push_back(at(edge));
    if (!node.is(kEffect)) return apply_call({*node.op, inputs, node.attrs, backend}, node.types[0]->width);
    if (is_penalty(node)) {
      node.attrs_as<Effect>()({inputs.begin() + 1, inputs.end()}, context);
      return {inputs[0]};
    }
    // Any other effect stays in the graph. It gives its first input, so the tape sees it as an identity.
    Tensors outputs = tracer.add({.op = &kEffect, .attrs = node.attrs, .types = node.types}, inputs);
    tape->record({kIdentity, {inputs[0]}, {}}, outputs);
    return outputs;
  }

  std::vector<Tensors> values_;
};

}  // namespace

Graph FusedBackward::with_backward_pass(const Graph& forward, Joint& joint) const {
  Replay replay{forward, trained_, trained_[0].value().backend()};
  Tensors exits;
  for (const Edge& result : forward.results) {
    const std::optional<Squashing> squashing = squashing_of(forward.from(result));
    exits.push_back(replay.at(squashing ? forward.from(result).inputs[0] : result));
    joint.exits.push_back({replay.tape->is_watching(exits.back()), squashing});
  }
  for (const Tensor& penalty : replay.context.penalties) {
    exits.push_back(penalty);
    joint.exits.push_back({replay.tape->is_watching(penalty)});
  }
  Node loss{.op = &kCallback};
  Tensors watched;
  for (std::size_t i = 0; i < exits.size(); ++i) {
    if (joint.exits[i].is_watched) loss.types.emplace_back(type_of(watched.emplace_back(exits[i])));
  }
  if (watched.empty()) throw NeedsValues{};  // No result depends on a weight, so the step is left to the tape.
  const Tensors dys = replay.tracer.add(std::move(loss), exits);
  Tensors results = replay.tape->backpropagate(watched, dys);
  results.push_back(dys[0]);  // It keeps the loss in the graph, even if no gradient needs that.
  Graph graph = replay.tracer.finish(results);
  prune(graph);
  std::vector<ArgumentKind> arguments = joint.arguments;
  arguments.resize(graph.arguments.size());
  mark_values(graph, arguments, [](const Variable&) { return false; });
  return schedule(std::move(graph), false);
}

const FusedBackward::Joint& FusedBackward::joint_for(const Executor::Call& call, const Tensors& arguments,
                                                     const RunContext& context) {
  Joint joint;
  for (const Tensor& argument : call.arguments) joint.arguments.push_back(kind_of(argument));
  const auto found = std::ranges::find(joints_, joint.arguments, &Joint::arguments);
  if (found == joints_.begin() && found != joints_.end()) return *found;
  if (!joints_.empty() && joints_.front().plan) joints_.front().plan->forget();
  if (found != joints_.end()) {
    joints_.splice(joints_.begin(), joints_, found);
    return *found;
  }
  const Backend backend = trained_[0].value().backend();
  const Graph forward = simplify(call.runner->graph(), {joint.arguments, trained_}, backend, false);
  try {
    if (is_static(forward))
      joint.plan = rehearsed_plan(with_backward_pass(forward, joint), backend, 0, arguments, context);
  } catch (const NeedsValues&) {  // A gradient reads a value, so the tape has to do it.
  }
  if (joints_.size() == kMaxPlans) joints_.pop_back();
  return joints_.emplace_front(std::move(joint));
}

FusedBackward::EagerLoss FusedBackward::differentiate_loss(const Joint& joint, const Tensors& exits,
                                                           std::ptrdiff_t results, const LossOf& loss_of) const {
  // Under new ids, two exits that are one tensor each get their own gradient.
  Tensors values;
  for (const Tensor& exit : exits) values.push_back(apply_op(kIdentity, {exit}));
  Tensors sources = values;
  sources.insert(sources.end(), trained_.begin(), trained_.end());
  Tape tape{sources};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (const auto squashing = joint.exits[i].squashing) {
      values[i] = squashing == Squashing::sigmoid ? sigmoid(values[i]) : softmax(values[i]);
    }
  }
  EagerLoss loss{loss_of({values.begin(), values.begin() + results}, {values.begin() + results, values.end()})};
  tape.stop();
  const Tensors gradients =
      tape.backpropagate_to_used({loss.value}, {loss_seed("the loss", tape, loss.value, trained_.size())});
  for (std::size_t i = 0; i < exits.size(); ++i) {
    if (joint.exits[i].is_watched)
      loss.for_exits.push_back(gradients[i].defined() ? gradients[i] : zeros_like(exits[i]));
  }
  loss.for_weights.assign(gradients.begin() + std::ssize(exits), gradients.end());
  return loss;
}

std::optional<ValueAndGrad> FusedBackward::run(const Executor::Call& call, RunContext& context, const LossOf& loss_of) {
  if (!Engine::of(trained_[0].value().backend()).tapes.empty()) return {};
  Tensors arguments = call.arguments;
  arguments.insert(arguments.end(), trained_.begin(), trained_.end());
  const Joint& joint = joint_for(call, arguments, context);
  if (!joint.plan) return {};

  EagerLoss loss;
  const auto between_passes = [&](const Tensors& exits) {
    loss = differentiate_loss(joint, exits, std::ssize(call.runner->graph().results), loss_of);
    return std::move(loss.for_exits);
  };
  const ScopedValue callback{context.callback, between_passes};
  const Tensors gradients = Cursor{joint.plan, std::move(arguments)}.finish(context);
  ValueAndGrad result{loss.value, {}};
  for (std::size_t i = 0; i < trained_.size(); ++i) {
    const Tensor& direct = loss.for_weights[i];
    result.gradients.push_back({trained_[i], direct.defined() ? gradients[i] + direct : gradients[i]});
  }
  return result;
}

}  // namespace fragflow
