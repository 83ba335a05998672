#pragma once

#include <vector>

#include "fragflow/tensor.h"

// Reading between the cells of a tensor, at positions that are tensors too.

namespace fragflow {

/// The cells of one axis that each point reads, and their weights: both `[batch, taps, points]`.
struct AxisTaps {
  /// int32. One outside the axis reads 0.
  Tensor cells;
  Tensor weights;
};

/// Each takes positions `[batch, points]`, with cell i at position i. A half rounds to even.
AxisTaps nearest_taps(const Tensor& positions);
AxisTaps linear_taps(const Tensor& positions);
AxisTaps cubic_taps(const Tensor& positions);

/// Keys' cubic at a distance of 0 or more, whose slope at a distance of 1 is `a`.
Tensor cubic_weight(const Tensor& distance, double a);

/// The weighted values of all combinations of taps, `[batch, taps, points, channels]`, whose sum over the taps is the
/// interpolation. `x` is `[batch, axes..., channels]`.
Tensor weighted_taps(const Tensor& x, const std::vector<AxisTaps>& axes);

}  // namespace fragflow
