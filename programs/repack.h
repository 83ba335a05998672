#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Copies a tensor that is stored as the rows `from` into the rows `to`. Both are `[rows, row length]`.
class RepackProgram final : public GPGPUProgram {
 public:
  RepackProgram(const Shape& from, const Shape& to, DType dtype, bool full_precision);
};

}  // namespace fragflow
