#include "runtime/tape/tape.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/scoped_value.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/rehearsal.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

using GradientsById = std::unordered_map<std::uint64_t, Tensor>;

void save_values(RecordedCall& call, const GradientDef& gradient, const Tensors& inputs, const Tensors& outputs) {
  const auto saves = [&](std::string_view name) { return std::ranges::count(gradient.saves, name) > 0; };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (saves(call.op->input_name(i))) call.inputs[i].saved = inputs[i];
  }
  for (std::size_t i = 0; i < outputs.size() && saves("output"); ++i) call.outputs[i].saved = outputs[i];
}

/// Sums a gradient over the axes that its input was broadcast along.
Tensor fit_to_input(const Tensor& gradient, const TensorType& input) {
  const Shape& shape = gradient.shape();
  const Shape target = with_rank(input.shape, shape.rank());
  bool fits = gradient.dtype() == input.dtype && target.rank() == shape.rank();
  if (fits && shape == input.shape) return gradient;
  std::vector<int> axes;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    if (target[axis] == 1) axes.push_back(axis);
    fits = target[axis] == 1 || target[axis] == shape[axis];
  }
  if (!fits) throw invalid_argument("it is {}{}, expected {}{}", gradient.dtype(), shape, input.dtype, input.shape);
  return reshape(sum(gradient, axes), input.shape);
}

void accumulate_gradient(GradientsById& gradients, std::uint64_t id, const Tensor& gradient) {
  Tensor& total = gradients[id];
  total = total.defined() ? add(total, gradient) : gradient;
}

/// Takes the gradients of a call's outputs. It gives none if the loss used no output.
Tensors take_output_gradients(const RecordedCall& call, GradientsById& gradients) {
  Tensors dys;
  for (const RecordedCall::Value& output : call.outputs) {
    const auto entry = gradients.extract(output.id);
    dys.push_back(entry ? entry.mapped() : Tensor{});
  }
  const auto used = std::ranges::find_if(dys, &Tensor::defined);
  if (used == dys.end()) return {};
  for (std::size_t i = 0; i < dys.size(); ++i) {
    const TensorType& type = call.outputs[i].type;
    if (!dys[i].defined() && kDifferentiable.contains(type.dtype))
      dys[i] = used->backend().zeros(type.shape, type.dtype);
  }
  return dys;
}

void step_back(const RecordedCall& call, const Tensors& dys, GradientsById& gradients) {
  Tensors shared;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const RecordedCall::Value& input = call.inputs[i];
    if (!input.is_watched) continue;
    const GradientDef* function = call.op->gradient_at(i);
    if (function == nullptr) throw unimplemented("{} has no gradient for {}", call.op->name, call.op->input_name(i));
    // A gradient is as wide as its input: that of a weight is often too small for a half float.
    const ScopedValue as_wide{running_op().width, std::max(running_op().width, input.type.width)};
    try {
      const Tensor gradient = function->gradient(Backprop{call, dys, i, shared});
      if (gradient.defined()) accumulate_gradient(gradients, input.id, fit_to_input(gradient, input.type));
    } catch (const Error& error) {
      throw within(fmt::format("{}'s gradient for {}", call.op->name, call.op->input_name(i)), error);
    }
  }
}

/// Runs the backward pass on a copy of the gradients and keeps the calls. It stops before any gradient of the user's.
void rehearse_steps(const std::vector<RecordedCall>& calls, GradientsById gradients) {
  for (auto call = calls.rbegin(); call != calls.rend() && !call->op->calls_user; ++call) {
    const Tensors dys = take_output_gradients(*call, gradients);
    if (!dys.empty()) step_back(*call, dys, gradients);
  }
}

}  // namespace

Tape::Tape(Tensors sources)
    : sources_{std::move(sources)}, programs_at_start_{sources_.at(0).backend().statistics().programs_compiled} {
  for (const Tensor& source : sources_) {
    watch(source);
    source_ids_[TensorData::of(source).id] = TensorData::of(source).id;
  }
  Engine& engine = Engine::of(sources_.at(0).backend());
  const std::lock_guard lock{engine.mutex};
  engine.tapes.push_back(this);
}

Tape::~Tape() {
  try {
    stop();
  } catch (const Error&) {  // A forked child cannot lock the backend, nor run an op that would reach this tape.
  }
}

void Tape::stop() {
  Engine& engine = *TensorData::of(sources_[0]).engine;
  const std::lock_guard lock{engine.mutex};
  std::erase(engine.tapes, this);
}

void Tape::watch(const Tensor& tensor) {
  if (kDifferentiable.contains(tensor.dtype())) watched_.insert(TensorData::of(tensor).id);
}

bool Tape::is_watching(const Tensor& tensor) const {
  return tensor.defined() && watched_.contains(TensorData::of(tensor).id);
}

std::uint64_t Tape::gradient_id(const Tensor& tensor) const {
  const std::uint64_t id = TensorData::of(tensor).id;
  const auto source = source_ids_.find(id);
  return source == source_ids_.end() ? id : source->second;
}

void Tape::reassign(const Tensor& old_value, const Tensor& new_value) {
  if (!source_ids_.contains(TensorData::of(old_value).id)) return;
  source_ids_[TensorData::of(new_value).id] = gradient_id(old_value);
  watch(new_value);
}

void Tape::record(const OpCall& call, const Tensors& outputs) {
  if (&call.op == &kStopGradient) return;
  if (std::ranges::none_of(call.inputs, [&](const Tensor& input) { return is_watching(input); })) return;
  if (std::ranges::none_of(outputs, [](const Tensor& output) { return kDifferentiable.contains(output.dtype()); }))
    return;

  RecordedCall& recorded = calls_.emplace_back(RecordedCall{&call.op, call.attrs});
  for (const Tensor& input : call.inputs) {
    RecordedCall::Value& value = recorded.inputs.emplace_back();
    if (input.defined()) value = {gradient_id(input), type_of(input), is_watching(input)};
  }
  for (const Tensor& output : outputs) {
    recorded.outputs.push_back({TensorData::of(output).id, type_of(output)});
    watch(output);
  }
  const GradientDef* last_saved = nullptr;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const GradientDef* function = recorded.inputs[i].is_watched ? call.op.gradient_at(i) : nullptr;
    if (function != nullptr && function != std::exchange(last_saved, function)) {
      save_values(recorded, *function, call.inputs, outputs);
    }
  }
}

Tensors Tape::backpropagate(const Tensors& ys, const Tensors& dys) {
  Tensors dxs = backpropagate_to_used(ys, dys);
  for (std::size_t i = 0; i < dxs.size(); ++i) {
    if (!dxs[i].defined()) dxs[i] = sources_[i].backend().zeros(sources_[i].shape(), sources_[i].dtype());
  }
  return dxs;
}

Tensors Tape::backpropagate_to_used(const Tensors& ys, const Tensors& dys) {
  stop();
  GradientsById gradients;
  for (std::size_t i = 0; i < ys.size(); ++i) accumulate_gradient(gradients, gradient_id(ys[i]), dys[i]);
  // If the forward pass had to compile programs, so will this one. A rehearsal lets them compile side by side.
  if (const Backend backend = sources_[0].backend(); backend.statistics().programs_compiled != programs_at_start_) {
    const Backend::Scope scope{backend};
    rehearse(Engine::of(backend), [&] { rehearse_steps(calls_, gradients); });
  }
  std::optional<Backend::Scope> scope;
  for (; !calls_.empty(); calls_.pop_back()) {
    if (calls_.back().op->calls_user) {
      scope.reset();
    } else if (!scope) {
      scope.emplace(sources_[0].backend());
    }
    const Tensors call_dys = take_output_gradients(calls_.back(), gradients);
    if (!call_dys.empty()) step_back(calls_.back(), call_dys, gradients);
  }
  Tensors dxs;
  for (const Tensor& x : sources_) {
    const auto found = gradients.find(TensorData::of(x).id);
    dxs.push_back(found != gradients.end() && is_watching(x) ? found->second : Tensor{});
  }
  return dxs;
}

Tensor loss_seed(std::string_view caller, const Tape& tape, const Tensor& loss, std::size_t variables) {
  if (loss.elements() != 1 || loss.dtype() != DType::float32) {
    throw invalid_argument("{}: the function gives {}{}, expected one float32", caller, loss.dtype(), loss.shape());
  }
  if (variables > 0 && !tape.is_watching(loss)) {
    throw invalid_argument("{}: the loss depends on none of the {} variables, expected at least one", caller,
                           variables);
  }
  return widen(loss.backend().ones(loss.shape()));
}

}  // namespace fragflow
