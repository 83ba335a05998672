/// @file
/// Sums, means, extremes and running totals along axes.
///
/// A reduction drops its axes from the shape or, with `keep_dims`, leaves them with length 1.

#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// One axis, a list of axes, or all. A negative axis counts from the end, and `{}` is no axis.
class Axes {
 public:
  /// One axis.
  Axes(int axis) : list_{std::vector<int>{axis}} {}
  /// The axes in braces.
  Axes(std::initializer_list<int> axes) : list_{axes} {}
  /// The axes in a vector.
  Axes(std::vector<int> axes) : list_{std::move(axes)} {}

  /// Every axis, whatever the rank.
  static Axes all() { return Axes{std::nullopt}; }

  /// The axes as given; nothing for `all()`.
  const std::optional<std::vector<int>>& list() const noexcept { return list_; }

 private:
  explicit Axes(std::nullopt_t /*unused*/) {}

  std::optional<std::vector<int>> list_;
};

/// The sum. That of bools is their count, as int32.
Tensor sum(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// The mean, as float32. That of no values is NaN.
Tensor mean(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// The product.
Tensor prod(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// The greatest value, or NaN if there is one. Ties share the gradient equally.
Tensor max(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// The least value, or NaN if there is one. Ties share the gradient equally.
Tensor min(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// Whether all bools are true.
Tensor all(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// Whether any bool is true.
Tensor any(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);
/// `log(sum(exp(x)))`, without overflow.
Tensor logsumexp(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);

/// The result of `moments`.
struct MomentsResult {
  Tensor mean;      ///< What `mean` gives.
  Tensor variance;  ///< The mean squared distance from `mean`, with no correction for bias.
};

/// The mean and the variance.
MomentsResult moments(const Tensor& x, const Axes& axes = Axes::all(), bool keep_dims = false);

/// Options of the reductions above, in place of their bool: `sum(x, -1, {.keep_dims = true})`. A call that names the
/// namespace must name this type too.
struct ReduceOptions {
  bool keep_dims = false;  ///< Leaves each reduced axis in place, with a length of 1.

  /// Lets it stand wherever the bool does.
  operator bool() const { return keep_dims; }
};

// Only a call finds these, through its tensor. So each name is still one function, which a program can pass around.
namespace by_argument {
inline Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options) { return fragflow::sum(x, axes, options); }
inline Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return fragflow::mean(x, axes, options);
}
inline Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return fragflow::prod(x, axes, options);
}
inline Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options) { return fragflow::max(x, axes, options); }
inline Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options) { return fragflow::min(x, axes, options); }
inline Tensor all(const Tensor& x, const Axes& axes, ReduceOptions options) { return fragflow::all(x, axes, options); }
inline Tensor any(const Tensor& x, const Axes& axes, ReduceOptions options) { return fragflow::any(x, axes, options); }
inline Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return fragflow::logsumexp(x, axes, options);
}
inline MomentsResult moments(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return fragflow::moments(x, axes, options);
}
}  // namespace by_argument

/// The int32 index of the first greatest value along an axis. NaN never wins over a number.
Tensor argmax(const Tensor& x, int axis);
/// The int32 index of the first least value along an axis. NaN never wins over a number.
Tensor argmin(const Tensor& x, int axis);

/// Options of `cumsum` and `cumprod`.
struct ScanOptions {
  bool exclusive = false;  ///< Leaves each value out of its own result.
  bool reverse = false;    ///< Runs from the end of the axis to its start.
};

/// The running sum along an axis.
Tensor cumsum(const Tensor& x, int axis, const ScanOptions& options = {});
/// The running product along an axis.
Tensor cumprod(const Tensor& x, int axis, const ScanOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
