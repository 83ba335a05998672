#pragma once

#include "fragflow/conv.h"
#include "runtime/core/op_def.h"

namespace fragflow {

/// Their attrs are `ConvOptions`.
extern const OpDef kConv2D, kConv3D, kDepthwiseConv2D;

/// The attrs of a convolution's two gradients, with the shape of the result: the input's, or the filter's.
template <int N, bool ForFilter = false>
struct ConvGradientAttrs {
  ConvOptions<N> options;
  Shape shape;
};
extern const OpDef kConv2DTranspose, kConv3DTranspose, kDepthwiseConv2DTranspose;

}  // namespace fragflow
