#pragma once

#include <bit>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/gpgpu_program.h"
#include "glsl/dialect.h"
#include "glsl/layout.h"

namespace fragflow::glsl {

/// A tensor that a shader reads.
struct Sampler {
  std::string_view name;
  /// Of rank 1 or more.
  Shape view;
  /// If so, the layout's rows are the view's last axis.
  bool by_texel = false;
  /// If so, the shader may rely on `Layout::keeps_fours` for the view.
  bool in_fours = false;
  Placement placement{};
};

/// A tensor that an epilogue reads, viewed as `[rows, its last axis]`.
struct Operand {
  /// Which of its rows goes with a row of the output. `placed` is `same` for an operand with the output's layout.
  enum class Rows : char { same, placed, one, broadcast };

  /// Its name in the epilogue's code.
  std::string_view name;
  /// It is called `ff_` and a number.
  Sampler sampler;
  Rows rows = Rows::same;
  /// For `one`: which.
  int row = 0;
  /// For `broadcast`: the step in its rows for each of `Epilogue::row_shape`'s axes.
  std::vector<int> row_steps{};
};

/// Scalar code that every value passes through on its way to the render targets.
struct Epilogue {
  std::string_view code;
  std::span<const ShaderParameter> uniforms;
  std::vector<Operand> operands{};
  /// The output's rows as axes, for operands that broadcast.
  std::vector<int> row_shape{};
  struct Result {
    std::string_view name;
    bool is_integer = false;
  };
  /// Every result that the code assigns.
  std::vector<Result> results{};
  /// The one that the first output receives.
  std::size_t first_result = 0;
};

/// The most iterations that a program may declare. A fragment calls an element's `main` four times.
inline int loop_budget(const ProgramOutput& output) { return output.block == 0 ? kLoopBudget / 4 : kLoopBudget; }

/// A program with its tensors' placements: all that makes one shader and its uniforms.
struct Plan {
  const ProgramSpec& spec;
  Dialect dialect;
  std::vector<Sampler> inputs{};
  /// One for each result drawn. They differ in encoding alone.
  std::vector<Placement> outputs{};
  const Epilogue* epilogue = nullptr;

  /// Whether blocks stop at the end of their axis, where there are further axes.
  bool in_runs() const { return spec.output.block > 1 && !spec.output.block_wraps && spec.output.shape.rank() > 2; }
  /// The rows of a block, each of which goes to a plane of its own.
  int block() const { return spec.output.block == 0 ? 1 : spec.output.block; }
  int planes() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(block()))); }
  /// About how many fetches or multiply-adds a texel of the output takes.
  std::int64_t work_per_texel() const {
    return (spec.iterations + 1) * spec.unrolled * (spec.output.block == 0 ? 4 : 1);
  }
  /// The invocations of a compute shader, each of which writes a span of positions.
  int invocations() const { return static_cast<int>(outputs[0].layout.positions() / spec.output.span); }
};

}  // namespace fragflow::glsl
