#pragma once

#include <vector>

#include "fragflow/normalization.h"
#include "runtime/graph/graph_ops.h"

// What the modules of `nn` and the Keras layers share.

namespace fragflow {

/// The axes from `first` on, but for that of the channels.
std::vector<int> axes_beside(int channels, int first, int rank);

/// `batch_norm` as one factor and one shift, which a graph works out once, and fuses with what is around them.
Tensor folded_batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                         const Tensor& offset, const BatchNormOptions& options);

/// Moves a mean and a variance towards those of a batch, in one draw. A shared layer goes on from its last call. The
/// operands are the batch's mean, variance and values.
Effect moving_moments(const Variable& mean, const Variable& variance, float momentum, bool is_unbiased);

}  // namespace fragflow
