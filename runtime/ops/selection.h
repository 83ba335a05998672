#pragma once

#include "fragflow/tensor.h"

namespace fragflow {

struct ListDiffResult {
  Tensor values;
  Tensor indices;  ///< Their positions in `x`, as int32.
};

/// The elements of the vector `x` that the vector `y` lacks, in their order and with their repeats. Waits for the GPU.
ListDiffResult list_diff(const Tensor& x, const Tensor& y);

}  // namespace fragflow
