#include "fragflow/autodiff.h"

#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/views.h"
#include "runtime/tape/tape.h"
#include "runtime/tape/user_ops.h"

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
Tensors scalar_gradients(std::string_view caller, Tape& tape, const Tensor& x, const Tensor& y,
                         std::size_t variables = 0) {
  const Tensor seed = loss_seed(caller, tape, y, variables);
  shared_backend(caller, {x, y});
  return tape.backpropagate({y}, {seed});
}

Tensor custom_input_gradient(const Backprop& g) {
  const InputGradient& gradient = g.attrs<std::vector<InputGradient>>()[g.index];
  if (!gradient) return {};
  Tensors inputs;
  for (int i = 0; i < g.count("inputs"); ++i) inputs.push_back(g.saved("inputs", i));
  return gradient(g.dy, inputs, g.saved("output"));
}

Error hidden_input() {
  return invalid_argument("custom_gradient: forward uses a tensor that needs a gradient, expected it among the inputs");
}

Tensor custom_result_gradient(const Backprop& /*unused*/) { throw hidden_input(); }

Tensor custom_result(const Tensor& result) { return view_as(result, result.shape()); }

TensorType custom_type(const Tensor& result) { return type_of(result); }

}  // namespace

constexpr OpDef kCustomGradient{
    .name = "custom_gradient",
    .inputs = {"result", "inputs..."},
    .dtypes = kAnyDType,
    .infer = infer<custom_type>,
    .run = kernel<custom_result>,
    .gradients = {{"result", {}, custom_result_gradient}, {"inputs", {"inputs", "output"}, custom_input_gradient}},
    .calls_user = true};

ValueAndGrad value_and_grad(const std::function<Tensor()>& loss, const std::vector<Variable>& variables) {
  const Tensors xs{variables.begin(), variables.end()};
  shared_backend("value_and_grad", xs);
  Tape tape{xs};
  const Tensor value = loss();
  tape.stop();
  const Tensors dxs = scalar_gradients("value_and_grad", tape, xs[0], value, variables.size());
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
  if (gradients.size() != inputs.size()) {
    throw invalid_argument("custom_gradient: there are {} gradients, expected {}", gradients.size(), inputs.size());
  }
  Tensors constants;
  for (const Tensor& input : inputs) constants.push_back(stop_gradient(input));
  Tensors operands{forward(constants)};
  if (is_watched(operands[0])) throw hidden_input();
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  return apply_op(kCustomGradient, operands, std::move(gradients));
}

}  // namespace fragflow
