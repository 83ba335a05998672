#pragma once

#include "fragflow/gpgpu_program.h"
#include "glsl/layout.h"

namespace fragflow {

/// Copies a tensor's values from one layout into another, which has up to four planes.
class RepackProgram final : public GPGPUProgram {
 public:
  RepackProgram(const glsl::Layout& from, const glsl::Layout& to, DType dtype);
};

}  // namespace fragflow
