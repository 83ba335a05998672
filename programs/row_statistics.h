#pragma once

#include "fragflow/gpgpu_program.h"

// Programs in which one fragment reads a whole row of `[rows, length]`, twice.

namespace fragflow {

/// Two numbers that describe a row.
enum class RowStatistics {
  exponentials,  ///< Its maximum, and the sum of exp(x - maximum).
  moments,       ///< Its mean, and the mean of (x - mean)^2.
};

/// Defines `vec2 statistics_of(Row)`, for an input x.
ShaderPiece statistics_code(RowStatistics kind);

/// It reads x, and writes the two numbers: `[rows, 2]`.
class RowStatisticsProgram final : public GPGPUProgram {
 public:
  RowStatisticsProgram(RowStatistics kind, const Shape& rows);
};

/// What is computed from a value and its row's statistics.
enum class RowNorm { softmax, log_softmax, standardized };

/// It reads x and the statistics, or with a `block` of 0 only x, and works those out itself for each texel.
class RowNormProgram final : public GPGPUProgram {
 public:
  RowNormProgram(RowNorm norm, const Shape& rows, int block, float epsilon);
};

RowStatistics statistics_for(RowNorm norm);

}  // namespace fragflow
