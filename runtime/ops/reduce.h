#pragma once

#include <optional>
#include <vector>

#include "fragflow/reduce.h"
#include "programs/reduce.h"
#include "runtime/backend/formula.h"

// Reductions below the tape: nothing here is recorded.

namespace fragflow {

/// Some axes of a shape, each once.
class ReducedAxes {
 public:
  /// Throws if an axis is out of range or repeated.
  ReducedAxes(const Shape& shape, const Axes& axes);

  /// The shape before the reduction.
  const Shape& whole() const { return whole_; }
  /// The shape after it.
  Shape result(bool keep_dims) const;
  /// The number of values that go into each output.
  int count() const;
  bool contains(int axis) const { return ((mask_ >> axis) & 1U) != 0; }

 private:
  Shape whole_;
  unsigned mask_ = 0;
};

/// The result for no values.
double identity_of(Reduction op, DType dtype);

/// Reduces the one result of `terms` without storing it, and gives that `shape`. Each operand has the whole shape, or
/// one value for each output. If the axes are neighbours, the code may read `position`, the index along them.
/// A float result is divided by `divisor`. A sum or a product has 32 bits, and an extreme keeps the operands' width.
Tensor reduce_terms(const Formula& terms, Reduction op, const ReducedAxes& axes, const Shape& shape, float divisor = 1);

/// The same for the values of a float32, int32 or bool tensor.
Tensor reduce_values(const Tensor& x, Reduction op, const ReducedAxes& axes, const Shape& shape, float divisor = 1);

/// The mean of each of one or two float results, in one pass over the first `rows` rows of operands that are
/// [..., C], or [C] for one value per channel. It gives [results, C], in 32 bits.
Tensor channel_means(const Formula& terms, int rows);

/// Reduces axis 0 of a [parts, ..., C] tensor through an epilogue, which may be null, and gives the result `shape`.
/// It has the width of the op that runs it.
Tensor reduce_parts(const Tensor& parts, Reduction op, const Formula* epilogue, const Shape& shape);

}  // namespace fragflow
