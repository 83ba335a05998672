#include "fragflow/autodiff.h"

#include "base/scoped_value.h"
#include "fragflow/shaping.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/views.h"
#include "runtime/tape/tape.h"

namespace fragflow {
namespace {

/// The backend that all of `inputs` belong to.
Backend shared_backend(std::string_view caller, const Tensors& inputs) {
  if (inputs.empty()) throw invalid_argument("{}: there is nothing to differentiate for, expected a tensor", caller);
  for (const Tensor& input : inputs) {
    if (input.backend() != inputs[0].backend()) {
      throw invalid_argument("{}: a tensor belongs to another backend, expected all on one", caller);
    }
  }
  return inputs[0].backend();
}

/// The inputs under new ids, which outer tapes can trace back. One tensor given twice then has two gradients.
Tensors distinct_inputs(const Tensors& inputs) {
  Tensors xs;
  for (const Tensor& input : inputs) xs.push_back(apply_op(kIdentity, {input}));
  return xs;
}

/// The user's functions run outside any scope of ours, so they may wait for other threads that use the backend.
Tensors scalar_gradients(std::string_view caller, Tape& tape, const Tensor& x, const Tensor& y) {
  if (y.elements() != 1 || y.dtype() != DType::float32) {
    throw invalid_argument("{}: the function gives {}{}, expected one float32", caller, y.dtype(), y.shape());
  }
  return tape.backpropagate({y}, {widen(shared_backend(caller, {x, y}).ones(y.shape()))});
}

struct CustomGradientCall {
  Tensor output;
  std::vector<InputGradient> gradients;
};

Tensor call_custom_gradient(const Backprop& g) {
  const InputGradient& gradient = g.attrs<CustomGradientCall>().gradients[g.index];
  if (!gradient) return {};
  Tensors inputs;
  for (int i = 0; i < g.count("inputs"); ++i) inputs.push_back(g.saved("inputs", i));
  return gradient(g.dy, inputs, g.saved("output"));
}

Tensor custom_result(const CustomGradientCall& call) { return call.output; }

TensorType custom_type(const CustomGradientCall& call) { return type_of(call.output); }

constexpr OpDef kCustomGradient{.name = "custom_gradient",
                                .inputs = {"inputs..."},
                                .dtypes = kAnyDType,
                                .infer = infer<custom_type>,
                                .run = kernel<custom_result>,
                                .gradients = {{"inputs", {"inputs", "output"}, call_custom_gradient}},
                                .calls_user = true};

/// On the tape without a gradient: differentiating through a bare program is an error, not a silent zero.
constexpr OpDef kBareProgram{.name = "a GPGPUProgram outside custom_gradient", .inputs = {"its inputs..."}};

}  // namespace

struct Variable::Slot {
  const std::string name;
  const Backend backend;
  Tensor value;
};

Variable::Variable(const Tensor& initial, std::string name)
    : slot_{std::make_shared<Slot>(Slot{std::move(name), initial.backend(), with_full_precision(initial)})} {}

Tensor Variable::value() const {
  const std::lock_guard lock{Engine::of(slot_->backend).mutex};
  return slot_->value;
}

void Variable::assign(const Tensor& value) const {
  const Tensor old = this->value();
  if (value.backend() != slot_->backend)
    throw invalid_argument("variable '{}': the value belongs to another backend", name());
  if (value.shape() != old.shape() || value.dtype() != old.dtype()) {
    throw invalid_argument("variable '{}': the value is {}{}, expected {}{}", name(), value.dtype(), value.shape(),
                           old.dtype(), old.shape());
  }
  Engine& engine = Engine::of(slot_->backend);
  const std::lock_guard lock{engine.mutex};
  const Tensor previous = std::exchange(slot_->value, with_full_precision(value));
  for (Recorder* tape : engine.tapes) tape->reassign(previous, slot_->value);
}

const std::string& Variable::name() const noexcept { return slot_->name; }

ValueAndGrad value_and_grad(const std::function<Tensor()>& loss, const std::vector<Variable>& variables) {
  const Tensors xs{variables.begin(), variables.end()};
  shared_backend("value_and_grad", xs);
  Tape tape{xs};
  const Tensor value = loss();
  tape.stop();
  if (value.dtype() == DType::float32 && value.elements() == 1 && !tape.is_watching(value)) {
    throw invalid_argument("value_and_grad: the loss depends on none of the {} variables, expected at least one",
                           variables.size());
  }
  const Tensors dxs = scalar_gradients("value_and_grad", tape, xs[0], value);
  ValueAndGrad result{value, {}};
  for (std::size_t i = 0; i < xs.size(); ++i) result.gradients.push_back({variables[i], dxs[i]});
  return result;
}

Tensors grad(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs) {
  shared_backend("grad", inputs);
  const Tensors xs = distinct_inputs(inputs);
  Tape tape{xs};
  return scalar_gradients("grad", tape, xs[0], function(xs));
}

Tensors vjp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs, const Tensors& dy) {
  shared_backend("vjp", inputs);
  const Tensors xs = distinct_inputs(inputs);
  Tape tape{xs};
  const Tensors ys = function(xs);
  if (dy.size() != ys.size()) throw invalid_argument("vjp: dy has {} tensors, expected {}", dy.size(), ys.size());
  for (std::size_t i = 0; i < ys.size(); ++i) {
    shared_backend("vjp", {xs[0], ys[i], dy[i]});
    expect_shape("vjp: dy", dy[i], ys[i].shape());
    expect_dtype("vjp: dy", dy[i], ys[i].dtype() == DType::complex64 ? kComplex : kFloat);
  }
  return tape.backpropagate(ys, dy);
}

Tensor custom_gradient(const std::function<Tensor(const Tensors&)>& forward, const Tensors& inputs,
                       std::vector<InputGradient> gradients) {
  shared_backend(kCustomGradient.name, inputs);
  if (tracing().recorder != nullptr) throw NeedsValues{};
  if (gradients.size() != inputs.size()) {
    throw invalid_argument("custom_gradient: there are {} gradients, expected {}", gradients.size(), inputs.size());
  }
  Tensors constants;
  for (const Tensor& input : inputs) constants.push_back(stop_gradient(input));
  const Tensor output = forward(constants);
  if (is_watched(output)) {
    throw invalid_argument(
        "custom_gradient: forward uses a tensor that needs a gradient, expected it among the inputs");
  }
  return apply_op(kCustomGradient, inputs, CustomGradientCall{output, std::move(gradients)});
}

Tensor Backend::run(const GPGPUProgram& program, const Tensors& inputs) const {
  const Scope scope{*this};
  check_shape(program.spec().name + ": the output", program.spec().output.shape);
  const ScopedValue own{engine_->programs.users_program, &program.spec()};
  Tensor output = fragflow::run(*this, program, inputs);
  for (Recorder* tape : engine_->tapes) tape->record({kBareProgram, inputs, {}}, {output});
  return output;
}

}  // namespace fragflow
