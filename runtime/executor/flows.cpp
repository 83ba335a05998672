#include "runtime/executor/flows.h"

#include <algorithm>

#include "fragflow/shaping.h"
#include "runtime/backend/rehearsal.h"
#include "runtime/executor/runner.h"
#include "runtime/ops/half_floats.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

using Runners = std::vector<std::shared_ptr<Runner>>;

Turn turn_of(Runner& body, Tensors arguments, const RunContext& context) {
  return {body.plan_for(arguments, context), std::move(arguments)};
}

Turn last_turn(Tensors outputs) { return {nullptr, std::move(outputs)}; }

/// `kCall`, `kIf` and `kCase`.
struct BranchFlow {
  const Node* node;
  Runners bodies;
  bool has_run = false;

  Turn operator()(Tensors values, const RunContext& context) {
    if (has_run) return last_turn(std::move(values));
    Runner& body = *bodies[node->is(kCall) ? 0 : choice(values[0])];
    if (!node->is(kCall)) values.erase(values.begin());
    has_run = true;
    return turn_of(body, std::move(values), context);
  }

  std::size_t choice(const Tensor& chooser) const {
    if (node->is(kIf)) return is_true(chooser) ? 0 : 1;
    expect_dtype("the index", chooser, kInt);
    if (chooser.elements() != 1) throw invalid_argument("the index has shape {}, expected one value", chooser.shape());
    return std::min(static_cast<std::size_t>(host_values(chooser).ints[0]), bodies.size() - 1);
  }
};

struct WhileFlow {
  Runners bodies;
  /// The loop's values, while the condition runs.
  std::optional<Tensors> tested{};
  int round = 0;

  Turn operator()(Tensors values, const RunContext& context) {
    if (!tested) {
      tested = values;
      return turn_of(*bodies[0], std::move(values), context);
    }
    if (values.size() != 1 || !values[0].defined()) throw invalid_argument("the condition does not give one value");
    const bool goes_on = is_true(values[0]);
    values = *std::exchange(tested, std::nullopt);
    if (!goes_on) return last_turn(std::move(values));
    if (round++ == kMaxLoopRounds) throw resource_exhausted("the loop has not ended after {} rounds", kMaxLoopRounds);
    return turn_of(*bodies[1], std::move(values), context);
  }
};

class ScanFlow {
 public:
  ScanFlow(std::shared_ptr<Runner> body, const ScanLayout& layout) : body_{std::move(body)}, layout_{layout} {}

  Turn operator()(Tensors values, const RunContext& context) {
    started_ == 0 ? take_inputs(std::move(values)) : take_results(values);
    if (started_ == std::max(length_, 1)) return last_turn(outputs());
    for (int i = 0; i < layout_.sequences; ++i) arguments_[i] = std::move(sequences_[i][started_]);
    ++started_;
    return turn_of(*body_, arguments_, context);
  }

 private:
  void take_inputs(Tensors inputs) {
    length_ = inputs[0].shape()[0];
    sequences_.clear();
    for (const Tensor& x : std::span{inputs}.first(layout_.sequences)) {
      expect_shape("a sequence", x, with_length(x.shape(), 0, length_));
      // With no steps, one on zeros gives the outputs' shapes.
      sequences_.push_back(length_ > 0 ? unstack(x) : Tensors{x.backend().zeros(axes_of(x.shape(), 1), x.dtype())});
    }
    arguments_ = std::move(inputs);
  }

  void take_results(const Tensors& results) {
    if (length_ > 0) std::copy_n(results.begin(), layout_.states, arguments_.begin() + layout_.sequences);
    items_.resize(results.size() - layout_.states, Tensors(std::max(length_, 1)));
    for (std::size_t i = 0; i < items_.size(); ++i) items_[i][started_ - 1] = results[layout_.states + i];
  }

  Tensors outputs() const {
    const auto states = arguments_.begin() + layout_.sequences;
    Tensors outputs{states, states + layout_.states};
    for (const Tensors& items : items_) outputs.push_back(slice_axis(stack(items), 0, 0, length_));
    return outputs;
  }

  std::shared_ptr<Runner> body_;
  ScanLayout layout_;
  int length_ = 0;
  int started_ = 0;
  std::vector<Tensors> sequences_;
  Tensors arguments_;
  std::vector<Tensors> items_;
};

/// `kRemember`. A tensor never changes, so inputs with the same ids give the same results.
struct RememberFlow {
  using Ids = std::vector<std::uint64_t>;
  struct Memory {
    Tensors results;
    Ids ids;
  };

  std::shared_ptr<Plan> body;
  const Engine* engine;
  /// All copies share it.
  std::shared_ptr<Memory> memory = std::make_shared<Memory>();
  std::optional<Ids> ids{};

  Turn operator()(Tensors values, const RunContext& context) {
    if (!ids) {
      ids.emplace();
      for (const Tensor& input : values) ids->push_back(TensorData::of(input).id);
      if (!memory->results.empty() && *ids == memory->ids) return last_turn(memory->results);
      *memory = {};
      return {body, std::move(values)};
    }
    if (engine->rehearsal != nullptr) return last_turn(std::move(values));
    if (context.has_half_weights) std::ranges::transform(values, values.begin(), in_half_floats_if_exact);
    *memory = {values, *ids};
    return last_turn(std::move(values));
  }
};

ControlFlow control_flow(const Node& node, const Runners& bodies) {
  if (node.is(kWhile)) return WhileFlow{bodies};
  if (node.is(kScan)) return ScanFlow{bodies[0], node.attrs_as<ScanLayout>()};
  return BranchFlow{&node, bodies};
}

}  // namespace

ControlFlow make_flow(const Node& node, const Backend& backend, int deferrals) {
  const Engine& engine = Engine::of(backend);
  if (node.is(kRemember)) return RememberFlow{std::make_shared<Plan>(*node.bodies[0], backend, deferrals), &engine};
  Runners bodies;
  for (const auto& body : node.bodies) {
    bodies.push_back(std::make_shared<Runner>(body, backend, node.is(kCall) ? deferrals + 1 : 0));
  }
  return [&node, &engine, flow = control_flow(node, bodies), has_begun = false](Tensors values,
                                                                                RunContext& context) mutable {
    if (engine.rehearsal != nullptr) throw RehearsalOver{};
    const bool is_absent = !node.is(kCall) && !values.empty() && !values[0].defined();
    if (!std::exchange(has_begun, true) && is_absent) return last_turn(Tensors(node.types.size()));
    return flow(std::move(values), context);
  };
}

}  // namespace fragflow
