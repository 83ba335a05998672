#pragma once

#include "fragflow/matmul.h"
#include "runtime/core/op_def.h"

namespace fragflow {

extern const OpDef kMatMul;

void fields(AttrReader& in, MatMulOptions& options);

}  // namespace fragflow
