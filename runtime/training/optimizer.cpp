#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "fragflow/elementwise.h"
#include "glsl/text.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/expect.h"
#include "runtime/training/clipping.h"
#include "runtime/training/optimizer_state.h"

namespace fragflow {
namespace {

void check_step_gradients(const Gradients& gradients) {
  for (auto gradient = gradients.begin(); gradient != gradients.end(); ++gradient) {
    const Variable& variable = gradient->variable;
    try {
      expect_dtype("the variable", variable, kFloat);
      expect_dtype("its gradient", gradient->value, kFloat);
      expect_shape("its gradient", gradient->value, variable.value().shape());
      if (std::any_of(gradients.begin(), gradient, [&](const Gradient& other) { return other.variable == variable; })) {
        throw invalid_argument("it is listed twice");
      }
    } catch (const Error& error) {
      throw within(fmt::format("variable {} '{}'", gradient - gradients.begin(), variable.name()), error);
    }
  }
}

/// For each of some variables of one shape, its next value followed by those of its slots. It is one draw, which also
/// clips by a global norm, if the square of one is given.
std::vector<Tensors> updated_values(OptimizerState& state, std::span<const Gradient* const> gradients,
                                    const std::vector<ShaderParameter>& uniforms, const Tensor& squared_norm) {
  const UpdateRule& rule = state.rule;
  Formula update{.name = rule.name + "Program", .uniforms = uniforms, .results = {}};
  for (int n = 0; const Gradient* gradient : gradients) {
    glsl::Bindings names;
    const auto numbered = [&](const std::string& name) {
      return names.emplace_back(name, name + std::to_string(n)).text;
    };
    const Tensor weights = gradient->variable.value();
    const OptimizerState::Entry* entry = state.find(gradient->variable);
    update.operands.push_back({numbered("w"), weights});
    update.operands.push_back({numbered("g"), gradient->value});
    update.results.push_back({numbered("new_w")});
    for (std::size_t i = 0; i < rule.slots.size(); ++i) {
      const UpdateRule::Slot& slot = rule.slots[i];
      update.operands.push_back({numbered(slot.name), entry != nullptr
                                                          ? entry->slots[i]
                                                          : weights.backend().full(weights.shape(), slot.initial)});
      update.results.push_back({numbered("new_" + slot.name)});
    }
    update.code += '{' + glsl::fill((squared_norm.defined() ? "g *= clip_factor;" : "") + rule.code, names) + "}\n";
    ++n;
  }
  if (squared_norm.defined()) {
    update.operands.push_back({"squared_norm", squared_norm});
    update.code.insert(0, "float clip_factor = $norm_limit / guarded_max(guarded_sqrt(squared_norm), $norm_limit);\n");
  }
  const Tensors results = evaluate_all(update);
  const auto each = std::ssize(rule.slots) + 1;
  std::vector<Tensors> values;
  for (auto first = results.begin(); first != results.end(); first += each) values.emplace_back(first, first + each);
  return values;
}

/// Groups the gradients by draw. Two small variables of one shape share a draw, whose overhead is most of their cost.
std::vector<std::vector<const Gradient*>> gradients_by_draw(const UpdateRule& rule, const Gradients& gradients) {
  constexpr std::int64_t kMostShared = 4096;
  const bool can_share =
      2 * (std::ssize(rule.slots) + 1) <= gradients.front().value.backend().device().max_draw_buffers;
  std::vector<std::vector<const Gradient*>> draws;
  std::map<std::vector<int>, std::size_t> unpaired;
  for (const Gradient& gradient : gradients) {
    if (const auto partner = unpaired.extract(gradient.value.shape().dims())) {
      draws[partner.mapped()].push_back(&gradient);
      continue;
    }
    if (can_share && gradient.value.elements() <= kMostShared) unpaired[gradient.value.shape().dims()] = draws.size();
    draws.push_back({&gradient});
  }
  return draws;
}

void take_step(OptimizerState& state, const Gradients& given, double rate, const ClipOptions& clip) {
  if (!std::isfinite(rate) || rate < 0) {
    throw invalid_argument("the learning rate is {} at step {}, expected a number from 0 up", rate, state.steps);
  }
  if (given.empty()) throw invalid_argument("there are no gradients, expected at least one");
  check_step_gradients(given);

  const Backend::Scope scope{given.front().value.backend()};
  const PartlyClipped clipped = clip_each_gradient(given, clip);
  const Gradients& gradients = clipped.gradients;
  std::vector<ShaderParameter> uniforms = state.rule.uniforms(rate, static_cast<double>(state.steps + 1));
  if (clip.global_norm) uniforms.push_back({"norm_limit", *clip.global_norm});
  Tensors weights(gradients.size());
  std::vector<OptimizerState::Entry> entries;
  for (const Gradient& gradient : gradients) entries.push_back({gradient.variable, {}});
  for (const std::vector<const Gradient*>& shared : gradients_by_draw(state.rule, gradients)) {
    for (auto gradient = shared.begin();
         const Tensors& values : updated_values(state, shared, uniforms, clipped.squared_norm)) {
      const std::ptrdiff_t i = *gradient++ - gradients.data();
      weights[i] = values.front();
      entries[i].slots = {values.begin() + 1, values.end()};
    }
  }
  state.entries.reserve(state.entries.size() + entries.size());

  // Nothing can fail from here on.
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].variable.assign(weights[i]);
    if (OptimizerState::Entry* old = state.find(entries[i].variable)) {
      old->slots = std::move(entries[i].slots);
    } else {
      state.entries.push_back(std::move(entries[i]));
    }
  }
  ++state.steps;
}

}  // namespace

OptimizerState::Entry* OptimizerState::find(const Variable& variable) {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.variable == variable; });
  return found == entries.end() ? nullptr : &*found;
}

void Optimizer::step(const Gradients& gradients) const { clip_and_step(gradients, {}); }

void Optimizer::clip_and_step(const Gradients& gradients, const ClipOptions& clip) const {
  OptimizerState& state = OptimizerState::of(*this);
  try {
    take_step(state, gradients, learning_rate(), clip);
  } catch (const Error& error) {
    throw within(state.rule.name, error);
  }
}

Tensor Optimizer::minimize(const std::function<Tensor()>& loss, const std::vector<Variable>& variables) const {
  const ValueAndGrad result = value_and_grad(loss, variables);
  step(result.gradients);
  return result.value;
}

std::int64_t Optimizer::steps() const noexcept { return state_ != nullptr ? state_->steps : 0; }

double Optimizer::learning_rate() const { return OptimizerState::of(*this).rule.learning_rate(steps()); }

}  // namespace fragflow
