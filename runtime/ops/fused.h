#pragma once

#include "fragflow/conv.h"
#include "fragflow/matmul.h"
#include "runtime/backend/formula.h"

// The heavy kernels with an epilogue, for graph fusion. They check their arguments, but are not recorded: use them
// only where no input is watched. The epilogue's operands must broadcast to the result's shape.

namespace fragflow {

class AttrReader;
void fields(AttrReader& in, MatMulOptions& options);

Tensor conv2d_then(const Tensor& x, const Tensor& filter, const Conv2DOptions& options, const Formula& epilogue);
Tensor conv3d_then(const Tensor& x, const Tensor& filter, const Conv3DOptions& options, const Formula& epilogue);
Tensor depthwise_conv2d_then(const Tensor& x, const Tensor& filter, const Conv2DOptions& options,
                             const Formula& epilogue);
Tensor matmul_then(const Tensor& a, const Tensor& b, const MatMulOptions& options, const Formula& epilogue);

}  // namespace fragflow
