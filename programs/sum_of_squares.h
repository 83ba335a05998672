#pragma once

#include <span>

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Sums the squares of several tensors into `[parts, 4]`, and adds earlier such sums, its first input, to those.
/// Each of the others is viewed as `[rows, length]`. It takes `kInputs` of them, but reads only the first `counted`.
class SumOfSquaresProgram final : public GPGPUProgram {
 public:
  static constexpr int kInputs = 14;

  SumOfSquaresProgram(std::span<const Shape, kInputs> views, int counted, int parts, bool adds_earlier);
};

}  // namespace fragflow
