#pragma once

#include "fragflow/pool.h"
#include "runtime/core/op_def.h"

namespace fragflow {

/// Their attrs are `Pool2DOptions`.
extern const OpDef kMaxPool;
extern const OpDef kAvgPool;
/// Their attrs are `Pool3DOptions`.
extern const OpDef kMaxPool3D;
extern const OpDef kAvgPool3D;

}  // namespace fragflow
