#pragma once

#include "runtime/graph/lengths.h"
#include "runtime/ops/conv.h"

// What the convolutions of `nn` share with the Keras layers.

namespace fragflow {

/// `conv2d_transpose` or `conv3d_transpose`, to a result whose lengths may be known only in a run.
template <int N>
Tensor convolve_transposed(const Tensor& x, const Tensor& filter, const Lengths& result,
                           const ConvOptions<N>& options) {
  return apply_sized(N == 2 ? kConv2DTranspose : kConv3DTranspose, {x, filter}, result, [options](const Shape& shape) {
    return ConvGradientAttrs<N>{options, shape};
  });
}

}  // namespace fragflow
