/// @file
/// Arithmetic, activations, comparisons and logic, one element at a time.
///
/// Operands broadcast by NumPy's rule, and must have the same dtype: use `cast` to mix them. NaN and infinities behave
/// as in TensorFlow, and int32 is exact and wraps around.

#pragma once

#include <concepts>
#include <type_traits>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A tensor, a variable or a plain number. A number takes the other operand's dtype, and costs no upload.
class Operand {
 public:
  /// From a tensor or a variable.
  template <std::convertible_to<Tensor> T>
  Operand(const T& tensor) : tensor_(tensor) {}
  /// From a number.
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Operand(T number) : number_{static_cast<double>(number)}, is_number_{true} {}

  /// Whether this was made from a number.
  bool is_number() const noexcept { return is_number_; }
  /// The tensor; undefined for a number.
  const Tensor& tensor() const noexcept { return tensor_; }
  /// The number; 0 for a tensor.
  double number() const noexcept { return number_; }

 private:
  Tensor tensor_;
  double number_ = 0;
  bool is_number_ = false;
};

/// The values as another dtype. Floats truncate and saturate to int32, NaN gives 0; complex64 loses its imaginary part.
Tensor cast(const Tensor& x, DType dtype);
/// Zeros of the same shape and dtype.
Tensor zeros_like(const Tensor& x);
/// Ones of the same shape and dtype.
Tensor ones_like(const Tensor& x);
/// `if_true` where the condition holds, and `if_false` elsewhere. Two numbers give float32.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);
/// Each value, brought into the range from `low` to `high`.
Tensor clip(const Tensor& x, double low, double high);

/// `a + b`.
Tensor add(const Operand& a, const Operand& b);
/// The sum of one or more tensors of one shape.
Tensor add_n(const Tensors& tensors);
/// `a - b`.
Tensor subtract(const Operand& a, const Operand& b);
/// `a * b`.
Tensor multiply(const Operand& a, const Operand& b);
/// `a / b`, which is float32 for int32 operands too.
Tensor divide(const Operand& a, const Operand& b);
/// `a / b`, but 0 where `b` is 0.
Tensor divide_no_nan(const Operand& a, const Operand& b);
/// `a / b` rounded down. In int32, a division by 0 gives 0.
Tensor floor_divide(const Operand& a, const Operand& b);
/// The remainder of `floor_divide`, which has the sign of `b`. In int32, a division by 0 gives 0.
Tensor mod(const Operand& a, const Operand& b);
/// `a` to the power of `b`. In int32, a negative power truncates.
Tensor pow(const Operand& a, const Operand& b);
/// `(a - b)²`.
Tensor squared_difference(const Operand& a, const Operand& b);
/// The greater of the two, or NaN if either is. On a tie, the gradient goes to `a`.
Tensor maximum(const Operand& a, const Operand& b);
/// The lesser of the two, or NaN if either is. On a tie, the gradient goes to `a`.
Tensor minimum(const Operand& a, const Operand& b);

/// `-x`.
Tensor negative(const Tensor& x);
/// The magnitude, which is float32 for complex64.
Tensor abs(const Tensor& x);
/// -1, 0 or 1.
Tensor sign(const Tensor& x);
/// The nearest whole number that is not greater.
Tensor floor(const Tensor& x);
/// The nearest whole number that is not less.
Tensor ceil(const Tensor& x);
/// The nearest whole number; a half goes to the even one.
Tensor round(const Tensor& x);
/// `x²`.
Tensor square(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// `1 / sqrt(x)`.
Tensor rsqrt(const Tensor& x);
/// `1 / x`.
Tensor reciprocal(const Tensor& x);
/// e to the power of `x`.
Tensor exp(const Tensor& x);
/// `exp(x) - 1`, precise near 0.
Tensor expm1(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// `log(1 + x)`, precise near 0.
Tensor log1p(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);

/// The sine of an angle in radians.
Tensor sin(const Tensor& x);
/// The cosine of an angle in radians.
Tensor cos(const Tensor& x);
/// The tangent of an angle in radians.
Tensor tan(const Tensor& x);
/// The inverse of `sin`.
Tensor asin(const Tensor& x);
/// The inverse of `cos`.
Tensor acos(const Tensor& x);
/// The inverse of `tan`.
Tensor atan(const Tensor& x);
/// The angle of the point (`b`, `a`), from -π to π.
Tensor atan2(const Operand& a, const Operand& b);
/// The hyperbolic sine.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
Tensor cosh(const Tensor& x);
/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);
/// The inverse of `sinh`.
Tensor asinh(const Tensor& x);
/// The inverse of `cosh`.
Tensor acosh(const Tensor& x);
/// The inverse of `tanh`.
Tensor atanh(const Tensor& x);

/// `max(x, 0)`.
Tensor relu(const Tensor& x);
/// `min(max(x, 0), 6)`.
Tensor relu6(const Tensor& x);
/// `x` if it is positive, else `alpha * x`.
Tensor leaky_relu(const Tensor& x, double alpha = 0.2);
/// `leaky_relu` with slopes that can be learned.
Tensor prelu(const Tensor& x, const Tensor& alpha);
/// `x` if it is positive, else `exp(x) - 1`.
Tensor elu(const Tensor& x);
/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& x);
/// `x` times the normal distribution function of `x`; with `approximate`, its usual form in `tanh`.
Tensor gelu(const Tensor& x, bool approximate = false);
/// `1 / (1 + exp(-x))`.
Tensor sigmoid(const Tensor& x);
/// `clip(slope * x + 0.5, 0, 1)`. Keras 2 has a slope of 0.2; Keras 3 and PyTorch have 1/6.
Tensor hard_sigmoid(const Tensor& x, double slope = 0.2);
/// `x * sigmoid(x)`, also known as SiLU.
Tensor swish(const Tensor& x);
/// `x * relu6(x + 3) / 6`.
Tensor hard_swish(const Tensor& x);
/// `x * tanh(softplus(x))`.
Tensor mish(const Tensor& x);
/// `log(1 + exp(x))`.
Tensor softplus(const Tensor& x);
/// `x / (1 + abs(x))`.
Tensor softsign(const Tensor& x);
/// 1 if `x` is positive, else `alpha`.
Tensor step(const Tensor& x, double alpha = 0);

/// Whether `a == b`, as bool.
Tensor equal(const Operand& a, const Operand& b);
/// Whether `a != b`, as bool. It is the only comparison that holds for a NaN.
Tensor not_equal(const Operand& a, const Operand& b);
/// Whether `a < b`, as bool.
Tensor less(const Operand& a, const Operand& b);
/// Whether `a <= b`, as bool.
Tensor less_equal(const Operand& a, const Operand& b);
/// Whether `a > b`, as bool.
Tensor greater(const Operand& a, const Operand& b);
/// Whether `a >= b`, as bool.
Tensor greater_equal(const Operand& a, const Operand& b);
/// Whether each value is NaN.
Tensor is_nan(const Tensor& x);
/// Whether each value is an infinity.
Tensor is_inf(const Tensor& x);
/// Whether each value is neither NaN nor an infinity.
Tensor is_finite(const Tensor& x);

/// Whether a bool is false.
Tensor logical_not(const Tensor& x);
/// Whether both bools are true.
Tensor logical_and(const Operand& a, const Operand& b);
/// Whether either bool is true.
Tensor logical_or(const Operand& a, const Operand& b);
/// Whether exactly one bool is true.
Tensor logical_xor(const Operand& a, const Operand& b);
/// The bits that are set in both int32 values.
Tensor bitwise_and(const Operand& a, const Operand& b);
/// The bits that are set in either int32 value.
Tensor bitwise_or(const Operand& a, const Operand& b);
/// The bits that are set in exactly one int32 value.
Tensor bitwise_xor(const Operand& a, const Operand& b);

/// `negative(x)`.
inline Tensor operator-(const Tensor& x) { return negative(x); }
/// `add(a, b)`.
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
/// `subtract(a, b)`.
inline Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
/// `multiply(a, b)`.
inline Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
/// `divide(a, b)`.
inline Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
/// `equal(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
/// `not_equal(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
/// `less(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator<(const Operand& a, const Operand& b) { return less(a, b); }
/// `less_equal(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
/// `greater(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator>(const Operand& a, const Operand& b) { return greater(a, b); }
/// `greater_equal(a, b)`: a bool tensor, as in NumPy.
inline Tensor operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }

}  // namespace fragflow
FRAGFLOW_API_END
