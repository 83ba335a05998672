#pragma once

#include <vector>

#include "fragflow/autodiff.h"
#include "fragflow/normalization.h"
#include "runtime/ops/batch_norm.h"

// The normalisations that the modules of `nn` share with the readers of model files.

namespace fragflow {

/// The axes from `first` on, but for that of the channels.
std::vector<int> axes_beside(int channels, int first, int rank);

/// `batch_norm` as one factor and one shift, which a graph works out once, and fuses with what is around them.
Tensor folded_batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                         const Tensor& offset, const BatchNormOptions& options);

/// `x` divided by its Euclidean norm over some axes. A squared norm below `least_square` counts as that.
Tensor unit_normalized(const Tensor& x, const Axes& axes, double least_square);

/// For `batch_norm_by_batch` on `x`: makes each run move a mean and a variance towards the batch's, in one draw. A
/// layer that is called twice moves them twice. `is_unbiased` applies Bessel's correction to the batch's variance.
MeanPasser moving_moments(const Tensor& x, const Variable& mean, const Variable& variance, float momentum,
                          bool is_unbiased);

}  // namespace fragflow
