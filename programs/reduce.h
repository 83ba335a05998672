#pragma once

#include <string>
#include <vector>

#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

namespace fragflow {

enum class Reduction { sum, product, max, min };

/// GLSL that defines `Value combine(Value, Value)`, and `IDENTITY`, the result for no values.
ShaderPiece reduction_functions(Reduction op, DType dtype);

/// What a reduction combines: scalar GLSL statements that assign each result. They see the operands by name, and
/// `position`, the index along the reduced axis.
struct Summand {
  struct Operand {
    std::string name;
    DType dtype = DType::float32;
    /// Whether it has one value for each output, fetched once, instead of one for each position.
    bool is_per_output = false;
  };

  Reduction op = Reduction::sum;
  std::vector<Operand> operands{};
  std::vector<ShaderParameter> uniforms{};
  std::string code{};
  /// One, or two that are reduced side by side.
  std::vector<std::string> results{};
  DType dtype = DType::float32;
  /// Divides a float result, to make a mean of a sum.
  float divisor = 1;
  bool full_precision = false;
};

/// Reduces axis 1 of operands viewed as [outer, length, inner, channels], four channels at a time.
/// The output is [outer * parts, inner, results, channels]. Only the first `steps` positions take part.
/// `in_fours` takes four at a time: `inner` must be 1, and each part must start at a multiple of four rows.
class ReduceRowsProgram final : public GPGPUProgram {
 public:
  ReduceRowsProgram(const Summand& summand, const Shape& view, int steps, Split split, int block, bool in_fours);
};

/// Reduces axis 1 of operands viewed as [rows, length], whose steps are texels. There is one result.
/// The output holds [rows, parts] in row-major order, under `shape`, which has rank 2.
class ReduceLanesProgram final : public GPGPUProgram {
 public:
  ReduceLanesProgram(const Summand& summand, const Shape& view, Split split, const Shape& shape);
};

}  // namespace fragflow
