#include "fragflow/autodiff.h"

#include "base/scoped_value.h"
#include "fragflow/shaping.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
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

/// Calls `forward` while `tape` watches `xs`.
Tensors record_on(Tape& tape, const Tensors& xs, const std::function<Tensors()>& forward) {
  Engine& engine = Engine::of(xs[0].backend());
  for (const Tensor& x : xs) tape.watch(x);
  const ScopedValue recording{engine.tapes, engine.tapes};
  engine.tapes.push_back(&tape);
  return forward();
}

/// The inputs under new ids, which outer tapes can trace back. One tensor given twice then has two gradients.
Tensors distinct_inputs(const Tensors& inputs) {
  Tensors xs;
  for (const Tensor& input : inputs)
    xs.push_back(is_watched(input) ? reshape(input, input.shape()) : stop_gradient(input));
  return xs;
}

std::pair<Tensor, Tensors> differentiate_scalar(std::string_view caller, const Tensors& xs,
                                                const std::function<Tensor()>& forward) {
  Tape tape;
  const Tensor y = record_on(tape, xs, [&] { return Tensors{forward()}; })[0];
  if (y.elements() != 1 || y.dtype() != DType::float32) {
    throw invalid_argument("{}: the function gives {}{}, expected one float32", caller, y.dtype(), y.shape());
  }
  const Tensor one = shared_backend(caller, {xs[0], y}).ones(y.shape());
  return {y, std::move(tape).backpropagate({y}, {one}, xs)};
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
  const std::lock_guard lock{Engine::of(slot_->backend).mutex};
  slot_->value = with_full_precision(value);
}

const std::string& Variable::name() const noexcept { return slot_->name; }

ValueAndGrad value_and_grad(const std::function<Tensor()>& loss, const std::vector<Variable>& variables) {
  const Tensors xs{variables.begin(), variables.end()};
  const Backend::Scope scope{shared_backend("value_and_grad", xs)};
  const auto [value, dxs] = differentiate_scalar("value_and_grad", xs, loss);
  ValueAndGrad result{value, {}};
  for (std::size_t i = 0; i < xs.size(); ++i) result.gradients.push_back({variables[i], dxs[i]});
  return result;
}

Tensors grad(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs) {
  const Backend::Scope scope{shared_backend("grad", inputs)};
  const Tensors xs = distinct_inputs(inputs);
  return differentiate_scalar("grad", xs, [&] { return function(xs); }).second;
}

Tensors vjp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs, const Tensors& dy) {
  const Backend::Scope scope{shared_backend("vjp", inputs)};
  const Tensors xs = distinct_inputs(inputs);
  Tape tape;
  const Tensors ys = record_on(tape, xs, [&] { return function(xs); });
  if (dy.size() != ys.size()) throw invalid_argument("vjp: dy has {} tensors, expected {}", dy.size(), ys.size());
  for (std::size_t i = 0; i < ys.size(); ++i) {
    shared_backend("vjp", {xs[0], ys[i], dy[i]});
    expect_shape("vjp: dy", dy[i], ys[i].shape());
    expect_dtype("vjp: dy", dy[i], ys[i].dtype() == DType::complex64 ? kComplex : kFloat);
  }
  return std::move(tape).backpropagate(ys, dy, xs);
}

Tensor stop_gradient(const Tensor& x) { return view_as(x, x.shape()); }

Tensor custom_gradient(const std::function<Tensor(const Tensors&)>& forward, const Tensors& inputs,
                       std::vector<InputGradient> gradients) {
  static const KernelConfig kernel{.name = "custom_gradient",
                                   .inputs = {"inputs..."},
                                   .dtypes = kAnyDType,
                                   .run = {[](const Backend&, const Tensors&, const std::any& call) {
                                     return Tensors{std::any_cast<const CustomGradientCall&>(call).output};
                                   }}};
  static const GradConfig gradient{kernel.name, {{"inputs", {"inputs", "output"}, call_custom_gradient}}};

  const Backend backend = shared_backend(kernel.name, inputs);
  if (gradients.size() != inputs.size()) {
    throw invalid_argument("custom_gradient: there are {} gradients, expected {}", gradients.size(), inputs.size());
  }
  const Backend::Scope scope{backend};
  Tensors constants;
  for (const Tensor& input : inputs) constants.push_back(stop_gradient(input));
  const Tensor output = forward(constants);
  if (is_watched(output)) {
    throw invalid_argument(
        "custom_gradient: forward uses a tensor that needs a gradient, expected it among the inputs");
  }
  return run_kernel(backend, kernel, &gradient, inputs, CustomGradientCall{output, std::move(gradients)})[0];
}

Tensor Backend::run(const GPGPUProgram& program, const Tensors& inputs) const {
  // On the tape without a gradient: differentiating through a bare program is an error, not a silent zero.
  static const KernelConfig kernel{.name = "a GPGPUProgram outside custom_gradient", .inputs = {"its inputs..."}};
  const Scope scope{*this};
  check_shape(program.spec().name + ": the output", program.spec().output.shape);
  const ScopedValue own{engine_->programs.users_program, &program.spec()};
  Tensor output = fragflow::run(*this, program, inputs);
  for (Tape* tape : engine_->tapes) tape->record(kernel, nullptr, inputs, {}, {output});
  return output;
}

}  // namespace fragflow
