#pragma once

#include <functional>

#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/backend/formula.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct BatchNormAttrs {
  float epsilon = BatchNormOptions{}.epsilon;
};
/// Of x, mean, variance, and optionally scale and offset, which all broadcast to x.
extern const OpDef kBatchNorm;
/// The same by the moments of the last axis of x. Of x, and optionally scale and offset.
extern const OpDef kLayerNorm;

/// The type of a normalisation's result: that of `x`, the first input, to which the others must broadcast.
TensorTypes normalized_type(const OpCall& call);

/// Adds an operand to a formula, and appends the statement that uses it, unless the operand's tensor is undefined.
void add_optional_operand(Formula& formula, const Formula::Operand& operand, std::string_view statement);

/// Sees a batch's moments before they are used, and gives the mean back.
using MeanPasser = std::function<Tensor(const MomentsResult& batch)>;

/// `batch_norm_training`, with the batch's mean sent through `pass_mean`. A graph updates its running averages there,
/// because an effect on the normalised values would keep them from fusing with the next op.
BatchNormResult batch_norm_by_batch(const Tensor& x, const Tensor& scale, const Tensor& offset,
                                    const BatchNormOptions& options, const MeanPasser& pass_mean);

}  // namespace fragflow
