#pragma once

#include <vector>

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Joins a few tensors, none of them empty, that are seen as `[outer, rows, lanes]`, along their rows or their lanes.
class ConcatProgram final : public GPGPUProgram {
 public:
  /// Some drivers run every input's fetch for every texel, so a tree of narrow joins beats one wide one.
  static constexpr int kMaxInputs = 4;

  ConcatProgram(const std::vector<Shape>& views, int axis, DType dtype, int block);
};

}  // namespace fragflow
