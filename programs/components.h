#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Item `index` on the middle axis of `x`, which is viewed as [outer, count, inner]. The output may have any shape.
class ComponentProgram final : public GPGPUProgram {
 public:
  ComponentProgram(const Shape& view, int index, const Shape& shape);
};

/// Two float tensors of `elements` values each, as [elements, 2].
class InterleaveProgram final : public GPGPUProgram {
 public:
  explicit InterleaveProgram(int elements);
};

}  // namespace fragflow
