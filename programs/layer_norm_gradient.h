#pragma once

#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

// The gradients of y = n * scale + offset, where n = (x - mean) / deviation along the rows of `[rows, length]`.
// With g = dy * scale:
//   dx = (g - mean(g) - n * mean(g * n)) / deviation,  dscale = sum of dy * n,  doffset = sum of dy.

namespace fragflow {

/// Reads x, dy and scale, and writes `[rows, 4]`: the mean, 1 / deviation, mean(g) and mean(g * n).
class LayerNormFactorsProgram final : public GPGPUProgram {
 public:
  LayerNormFactorsProgram(const Shape& rows, float epsilon);
};

/// Reads x, dy, scale and those factors, and writes dx.
class LayerNormBackpropProgram final : public GPGPUProgram {
 public:
  explicit LayerNormBackpropProgram(const Shape& rows);
};

/// Reads x, dy and the factors, and writes `[parts, 2, length]`: each part's share of dscale and of doffset.
class LayerNormSumsProgram final : public GPGPUProgram {
 public:
  LayerNormSumsProgram(const Shape& rows, const Split& split);
};

}  // namespace fragflow
