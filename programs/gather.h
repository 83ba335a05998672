#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// A gather from `[batch, outer, length, inner]` by indices `[batch, count]`, into `[batch, outer, count, inner]`.
struct GatherInfo {
  int batch = 1;
  int outer = 1;
  int length = 0;
  int count = 0;
  Shape inner;  ///< As rows and lanes.
};

/// Gathers slices of several elements, a texel at a time. An index out of range gives zeros.
class GatherProgram final : public GPGPUProgram {
 public:
  GatherProgram(const GatherInfo& gather, DType dtype, int block);
};

/// Gathers single elements into `output`, which has the result's elements. An index out of range gives zero.
class GatherElementsProgram final : public GPGPUProgram {
 public:
  GatherElementsProgram(const GatherInfo& gather, const Shape& output, DType dtype);
};

/// Turns `count` rows of coordinates within `bounds` into row-major indices, or -1 if one is out of range. The rows
/// come in batches of `per_batch`, each with a copy of `bounds` to itself.
class FlattenIndicesProgram final : public GPGPUProgram {
 public:
  FlattenIndicesProgram(int count, const Shape& bounds, int per_batch);
};

/// One row of `depth` values for each of `count` indices.
class OneHotProgram final : public GPGPUProgram {
 public:
  OneHotProgram(int count, int depth, double on_value, double off_value, DType dtype);
};

}  // namespace fragflow
