#pragma once

#include "fragflow/normalization.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct BatchNormAttrs {
  float epsilon = BatchNormOptions{}.epsilon;
};
/// Of x, mean, variance, and optionally scale and offset, which all broadcast to x.
extern const OpDef kBatchNorm;

}  // namespace fragflow
