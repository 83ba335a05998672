#pragma once

#include "fragflow/backend.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct UniformAttrs {
  Shape shape;
  UniformOptions options;
};
extern const OpDef kRandomUniform;

struct NormalAttrs {
  Shape shape;
  NormalOptions options;
};
extern const OpDef kRandomNormal;
extern const OpDef kTruncatedNormal;

}  // namespace fragflow
