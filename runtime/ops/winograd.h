#pragma once

#include "programs/window_walk.h"
#include "runtime/backend/formula.h"

// Dense convolutions through Winograd's transforms. Each function gives an undefined tensor where the direct program
// is to run: where that is faster, where sums must be exact, or where the transformed tensors do not fit.

namespace fragflow {

Tensor convolve_by_winograd(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, Direction direction,
                            const Formula* epilogue);

Tensor filter_gradient_by_winograd(const Tensor& x, const Tensor& dy, const Conv3DInfo& conv,
                                   const Shape& filter_shape);

}  // namespace fragflow
