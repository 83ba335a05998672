#pragma once

#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/graph/lengths.h"

// What layers over sequences share. The first two axes of a sequence are the batch and time, in either order.

namespace fragflow {

inline Tensor fold_time_into_batch(const Tensor& x) {
  Lengths lengths = lengths_of(x, 1);
  lengths[0] = Length{x, 0} * lengths[0];
  return reshape_to(x, lengths);
}

/// Gives `y` the first two axes of `x` in place of its first.
inline Tensor unfold_time_from_batch(const Tensor& y, const Tensor& x) {
  Lengths lengths = lengths_of(x, 0, 2);
  for (const Length& length : lengths_of(y, 1)) lengths.push_back(length);
  return reshape_to(y, lengths);
}

/// One bool for each step. A Masking layer gives one for each pixel, say, of which any makes its frame count.
inline Tensor mask_of_steps(const Tensor& mask) {
  std::vector<int> inner;
  for (int axis = 2; axis < mask.rank(); ++axis) inner.push_back(axis);
  return inner.empty() ? mask : any(mask, inner);
}

}  // namespace fragflow
