#pragma once

#include "runtime/core/op_def.h"

namespace fragflow {

struct SoftmaxAttrs {
  int axis = -1;
};
extern const OpDef kSoftmax;
extern const OpDef kLogSoftmax;

}  // namespace fragflow
