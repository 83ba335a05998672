#pragma once

#include <functional>

#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct BatchNormAttrs {
  float epsilon = BatchNormOptions{}.epsilon;
};
/// Of x, mean, variance, and optionally scale and offset, which all broadcast to x.
extern const OpDef kBatchNorm;
/// The same by the moments of the last axis of x. Of x, and optionally scale and offset.
extern const OpDef kLayerNorm;

/// That of `x`, the first input, to which the others must broadcast.
TensorTypes normalized_type(const OpCall& call);

/// Sees a batch's moments before they are used, and gives the mean back.
using MeanPasser = std::function<Tensor(const MomentsResult& batch)>;

/// `batch_norm_training`. A graph can hang an effect on the mean, where it does not stand between ops that fuse.
BatchNormResult batch_norm_by_batch(const Tensor& x, const Tensor& scale, const Tensor& offset,
                                    const BatchNormOptions& options, const MeanPasser& pass_mean);

}  // namespace fragflow
