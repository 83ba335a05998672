#pragma once

#include "fragflow/tensor.h"

namespace fragflow {

/// A weight rounded to half floats and stored in them, whatever the backend's precision. What is computed from it is
/// as wide as before. A tensor that is small, of another dtype or out of a half float's range is given back as it is.
/// It waits for the GPU.
Tensor in_half_floats(const Tensor& weight);

/// The same, but only if no value changes, as for the transpose of such a weight.
Tensor in_half_floats_if_exact(const Tensor& values);

}  // namespace fragflow
