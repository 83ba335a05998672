#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// One value everywhere. A complex64 shape is filled as floats, in pairs of `value` and 0.
class FillProgram final : public GPGPUProgram {
 public:
  FillProgram(const Shape& shape, DType dtype, const ShaderValue& value);
};

/// `first + i * step` for `count` values of `i`, except that the last is given, so that rounding cannot move it.
class SequenceProgram final : public GPGPUProgram {
 public:
  SequenceProgram(int count, DType dtype, const ShaderValue& first, const ShaderValue& step, const ShaderValue& last);
};

}  // namespace fragflow
