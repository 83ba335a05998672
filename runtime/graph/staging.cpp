#include "runtime/graph/staging.h"

#include <algorithm>

#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

Tensors followed_by(Tensors first, const Tensors& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

ScanValues scan_now(const Tensors& sequences, Tensors states,
                    const std::function<ScanValues(const Tensors& items, const Tensors& states)>& step) {
  expect_at_least("the number of steps", sequences.at(0).shape()[0], 1);
  std::vector<Tensors> items(sequences[0].shape()[0]);
  for (const Tensor& sequence : sequences) {
    for (std::size_t i = 0; const Tensor& item : unstack(sequence)) items.at(i++).push_back(item);
  }
  std::vector<Tensors> outputs;
  for (const Tensors& now : items) {
    ScanValues next = step(now, states);
    states = std::move(next.states);
    outputs.resize(next.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(next.outputs[i]);
  }
  ScanValues last{states};
  for (const Tensors& each : outputs) last.outputs.push_back(stack(each));
  return last;
}

struct PenaltyEffect {
  void operator()(const Tensors& in, RunContext& context) const {
    const Tensor x = cast(in[0], DType::float32);
    context.penalties.push_back(penalty(x) / (x.rank() == 0 ? 1 : std::max(x.shape()[0], 1)));
  }

  std::function<Tensor(const Tensor&)> penalty;
};

}  // namespace

Tensor in_training(const Tensor& inference, const Tensor& training, std::optional<Variable> gate) {
  TensorType type{inference.dtype(), common_shape(inference.shape(), training.shape())};
  // A length that is known in only one mode may differ in the other.
  for (int axis = 0; axis < inference.rank(); ++axis) {
    if (inference.shape()[axis] != training.shape()[axis]) type.shape[axis] = kUnknownLength;
  }
  return Tracer::current().add({.op = &kInTraining, .attrs = std::move(gate), .types = {type}},
                               {inference, training})[0];
}

Tensor with_effect(const Tensor& x, const Tensors& operands, Effect effect) {
  if (tracing().recorder == nullptr) {
    RunContext context;
    effect(operands, context);
    context.commit();
    return x;
  }
  return Tracer::current().add({.op = &kEffect, .attrs = std::move(effect), .types = {type_of(x)}},
                               followed_by({x}, operands))[0];
}

Tensor with_penalty(const Tensor& x, std::function<Tensor(const Tensor&)> penalty) {
  return in_training(x, with_effect(x, {x}, PenaltyEffect{std::move(penalty)}));
}

bool is_penalty(const Node& node) {
  return node.is(kEffect) && node.attrs_as<Effect>().target<PenaltyEffect>() != nullptr;
}

void keep_penalties_in_inference(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.is(kInTraining)) continue;
    if (is_penalty(graph.from(node.inputs[1]))) node.inputs[0] = node.inputs[1];
  }
}

Tensors once_shapes_are_known(Composite function, const Tensors& inputs, const TensorTypes& results) {
  Node node = composite_node(std::move(function), {}, 0);
  node.types.assign(results.begin(), results.end());
  return Tracer::current().add(std::move(node), inputs);
}

ScanValues scan(const Tensors& sequences, const Tensors& states,
                const std::function<ScanValues(const Tensors& items, const Tensors& states)>& step) {
  if (tracing().recorder == nullptr) return scan_now(sequences, states, step);
  Node node{&kScan, ScanLayout{static_cast<int>(sequences.size()), static_cast<int>(states.size())}};
  Tensors inputs = followed_by(sequences, states);
  {
    Tracer body = Tracer::nested();
    Tensors items;
    Tensors carried;
    for (const Tensor& x : sequences) items.push_back(body.argument(TensorType{x.dtype(), axes_of(x.shape(), 1)}));
    for (const Tensor& state : states) carried.push_back(body.argument(type_of(state)));
    const ScanValues next = step(items, carried);
    for (std::size_t i = 0; i < states.size(); ++i) {
      node.types.emplace_back(
          TensorType{states[i].dtype(), common_shape(states[i].shape(), next.states.at(i).shape())});
    }
    for (const Tensor& output : next.outputs) {
      node.types.emplace_back(TensorType{output.dtype(), join_shapes({{sequences.at(0).shape()[0]}, output.shape()})});
    }
    node.bodies = {std::make_shared<const Graph>(body.finish(followed_by(next.states, next.outputs)))};
    inputs = followed_by(std::move(inputs), body.captured());
  }
  const Tensors results = Tracer::current().add(std::move(node), inputs);
  const auto first_output = results.begin() + std::ssize(states);
  return {{results.begin(), first_output}, {first_output, results.end()}};
}

}  // namespace fragflow
