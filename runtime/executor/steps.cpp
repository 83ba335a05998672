#include "runtime/executor/steps.h"

#include <algorithm>

#include "fragflow/shaping.h"
#include "runtime/backend/rehearsal.h"
#include "runtime/backend/storage.h"
#include "runtime/core/apply.h"
#include "runtime/executor/runner.h"
#include "runtime/ops/half_floats.h"
#include "runtime/ops/moving.h"

// How each kind of node runs. A condition on the GPU is read back.

namespace fragflow {
namespace {

using Runners = std::vector<std::shared_ptr<Runner>>;

Tensors run_branch(Runner& branch, Tensors inputs, RunContext& context) {
  inputs.erase(inputs.begin());
  return branch.run(std::move(inputs), context);
}

Tensors run_while(Runner& condition, Runner& body, Tensors values, RunContext& context) {
  for (int round = 0;; ++round) {
    const Tensors verdict = condition.run(values, context);
    if (verdict.size() != 1 || !verdict[0].defined()) throw invalid_argument("the condition does not give one value");
    if (!is_true(verdict[0])) return values;
    if (round == kMaxLoopRounds) throw resource_exhausted("the loop has not ended after {} rounds", round);
    values = body.run(std::move(values), context);
  }
}

Tensors run_scan(Runner& body, const ScanLayout& layout, Tensors values, RunContext& context) {
  const int length = values[0].shape()[0];
  std::vector<Tensors> sequences;
  for (int i = 0; i < layout.sequences; ++i) {
    const Tensor& x = values[i];
    expect_shape("a sequence", x, with_length(x.shape(), 0, length));
    // With no steps, one on zeros gives the outputs' shapes.
    sequences.push_back(length > 0 ? unstack(x) : Tensors{x.backend().zeros(axes_of(x.shape(), 1), x.dtype())});
  }
  std::vector<Tensors> outputs;
  const auto states = values.begin() + layout.sequences;
  for (int step = 0; step < std::max(length, 1); ++step) {
    for (int i = 0; i < layout.sequences; ++i) values[i] = std::move(sequences[i][step]);
    const Tensors next = body.run(values, context);
    if (length > 0) std::copy_n(next.begin(), layout.states, states);
    outputs.resize(next.size() - layout.states);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(next[layout.states + i]);
  }
  Tensors results{states, states + layout.states};
  for (const Tensors& items : outputs) results.push_back(slice_axis(stack(items), 0, 0, length));
  return results;
}

Tensors run_control_flow(const Node& node, const Runners& bodies, Tensors inputs, RunContext& context) {
  if (node.is(kCall)) return bodies[0]->run(std::move(inputs), context);
  if (!inputs.empty() && !inputs[0].defined()) return Tensors(node.types.size());
  if (node.is(kWhile)) return run_while(*bodies[0], *bodies[1], std::move(inputs), context);
  if (node.is(kScan)) return run_scan(*bodies[0], node.attrs_as<ScanLayout>(), std::move(inputs), context);
  if (node.is(kIf)) {
    Runner& branch = *bodies[is_true(inputs[0]) ? 0 : 1];
    return run_branch(branch, std::move(inputs), context);
  }
  expect_dtype("the index", inputs[0], kInt);
  if (inputs[0].elements() != 1)
    throw invalid_argument("the index has shape {}, expected one value", inputs[0].shape());
  const auto index = static_cast<std::size_t>(host_values(inputs[0]).ints[0]);
  return run_branch(*bodies[std::min(index, bodies.size() - 1)], std::move(inputs), context);
}

/// A tensor never changes, so the same ids give the same results.
Step remembering(const std::shared_ptr<Plan>& plan, const Engine& engine) {
  return [plan, &engine, kept = Tensors{}, kept_for = std::vector<std::uint64_t>{}](Tensors inputs,
                                                                                    RunContext& context) mutable {
    std::vector<std::uint64_t> ids;
    for (const Tensor& input : inputs) ids.push_back(TensorData::of(input).id);
    if (kept.empty() || ids != kept_for) {
      kept.clear();
      if (engine.rehearsal != nullptr) return plan->run(std::move(inputs), context);
      kept = plan->run(std::move(inputs), context);
      if (context.has_half_weights) std::ranges::transform(kept, kept.begin(), in_half_floats_if_exact);
      kept_for = std::move(ids);
    }
    return kept;
  };
}

}  // namespace

Step make_step(const Node& node, const Backend& backend, int deferrals) {
  const Engine& engine = Engine::of(backend);
  if (node.is(kArgument)) return {};
  if (node.is(kConstant)) return [&node](const Tensors&, RunContext&) { return Tensors{node.attrs_as<Tensor>()}; };
  if (node.is(kWeight)) return [&node](const Tensors&, RunContext&) { return Tensors{node.attrs_as<Variable>()}; };
  if (node.is(kComposite))
    return [&node, &engine](Tensors inputs, RunContext&) {
      if (engine.rehearsal != nullptr) throw RehearsalOver{};
      return composite_of(node).function(std::move(inputs));
    };
  if (node.is(kRemember)) return remembering(std::make_shared<Plan>(*node.bodies[0], backend, deferrals), engine);
  if (node.is(kEffect)) {
    return [&node](const Tensors& inputs, RunContext& context) {
      node.attrs_as<Effect>()({inputs.begin() + 1, inputs.end()}, context);
      return Tensors{inputs[0]};
    };
  }
  if (!node.bodies.empty()) {
    Runners bodies;
    for (const auto& body : node.bodies) {
      bodies.push_back(std::make_shared<Runner>(body, backend, node.is(kCall) ? deferrals + 1 : 0));
    }
    return [&node, &engine, bodies](Tensors inputs, RunContext& context) {
      if (engine.rehearsal != nullptr) throw RehearsalOver{};
      return run_control_flow(node, bodies, std::move(inputs), context);
    };
  }
  const Width width = !node.types.empty() && node.types[0] ? node.types[0]->width : Width::half;
  return [&node, backend, width](const Tensors& inputs, RunContext&) {
    return apply_call({*node.op, inputs, node.attrs, backend}, width);
  };
}

}  // namespace fragflow
