/// @file
/// Variables, and gradients of functions of tensors.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fragflow/elementwise.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A named slot for a tensor that training replaces. Copies refer to the same slot. It always keeps 32 bits.
class Variable : by_argument::Base {
 public:
  /// A float tensor can be trained. A checkpoint knows the variable by its name.
  explicit Variable(const Tensor& initial, std::string name = {});

  /// The current value.
  Tensor value() const;
  /// The current value, so that a variable goes wherever a tensor does.
  operator Tensor() const { return value(); }
  /// Replaces the value with one of the same shape, dtype and backend.
  void assign(const Tensor& value) const;
  /// The name given at construction.
  const std::string& name() const noexcept;

  /// Whether both refer to the same slot.
  bool operator==(const Variable& other) const noexcept { return slot_ == other.slot_; }

 private:
  struct Slot;
  std::shared_ptr<Slot> slot_;
};

/// Adds `other` to the variable. `other` must broadcast to its shape.
const Variable& operator+=(const Variable& variable, const Operand& other);
/// Subtracts `other` from the variable. `other` must broadcast to its shape.
const Variable& operator-=(const Variable& variable, const Operand& other);
/// Multiplies the variable by `other`. `other` must broadcast to its shape.
const Variable& operator*=(const Variable& variable, const Operand& other);
/// Divides the variable by `other`. `other` must broadcast to its shape.
const Variable& operator/=(const Variable& variable, const Operand& other);

/// The gradient of a loss with respect to one variable.
struct Gradient {
  Variable variable;  ///< What it is for.
  Tensor value;       ///< In the variable's shape.
};
/// One gradient for each variable.
using Gradients = std::vector<Gradient>;

/// The result of `value_and_grad`.
struct ValueAndGrad {
  Tensor value;         ///< The loss.
  Gradients gradients;  ///< In the order of the variables.
};

/// Calls `loss`, which gives one float, and differentiates it. A variable that it does not use gets zeros; it is an
/// error if it uses none. A variable that it assigns to gets the sum of the gradients of all its values.
ValueAndGrad value_and_grad(const std::function<Tensor()>& loss, const std::vector<Variable>& variables);

/// The gradient of `function`, which gives one float, for each input. Calls nest, for gradients of gradients.
Tensors grad(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs);

/// The vector-Jacobian product: carries `dy`, one for each output of `function`, back to each input.
Tensors vjp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs, const Tensors& dy);

/// The same values, treated as a constant by differentiation.
Tensor stop_gradient(const Tensor& x);

/// Gives one input's gradient, from the gradient `dy` of the output `y`.
using InputGradient = std::function<Tensor(const Tensor& dy, const Tensors& inputs, const Tensor& y)>;

/// Calls `forward`, and registers one gradient for each input, called only if it is needed. An empty one means zeros.
Tensor custom_gradient(const std::function<Tensor(const Tensors&)>& forward, const Tensors& inputs,
                       std::vector<InputGradient> gradients);

}  // namespace fragflow
FRAGFLOW_API_END
