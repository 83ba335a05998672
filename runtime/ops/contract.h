#pragma once

#include "programs/matmul.h"
#include "programs/window_walk.h"
#include "runtime/backend/formula.h"
#include "runtime/ops/reduce.h"

// Picks and runs the programs of matrix products and convolutions. Arguments are already checked, with channels last.

namespace fragflow {

/// Runs a program that writes one or more partial results of `shape`, and combines them.
Tensor run_in_parts(const GPGPUProgram& program, const Tensors& inputs, const Shape& shape,
                    const Formula* epilogue = nullptr, Reduction combine = Reduction::sum);

Tensor multiply_matrices(const Tensor& a, const Tensor& b, MatMulInfo product, const Shape& shape,
                         const Formula* epilogue = nullptr);

/// Forward, the convolution of x; backward, the gradient of its input from dy. The filter's values are
/// `[taps, in / groups, out]`, so its size tells the groups, also for a depthwise one.
Tensor convolve(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, Direction direction,
                const Formula* epilogue = nullptr);

Tensor filter_gradient(const Tensor& x, const Tensor& dy, const Conv3DInfo& conv, const Shape& filter_shape);

}  // namespace fragflow
