#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/gpgpu_program.h"
#include "glsl/layout.h"

namespace fragflow::glsl {

/// What the device and the backend's options ask of every shader.
struct Dialect {
  bool desktop = false;
  bool texel_fetch = false;
  bool checked = false;
  bool relays_uniforms = false;

  std::string_view version() const { return desktop ? "330 core" : "300 es"; }
};

/// A tensor that a shader reads.
struct Sampler {
  std::string_view name;
  /// Of rank 1 or more.
  Shape view;
  /// If so, the layout's rows are the view's last axis.
  bool by_texel = false;
  Placement placement;
};

/// A tensor that an epilogue reads, viewed as `[rows, its last axis]`.
struct Operand {
  /// Which of its rows goes with a row of the output.
  enum class Rows : char { same, first, broadcast };

  /// Its name in the epilogue's code.
  std::string_view name;
  /// It is called `ff_` and a number.
  Sampler sampler;
  Rows rows = Rows::same;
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
  /// The planes of each output.
  int block() const { return spec.output.block == 0 ? 1 : spec.output.block; }
};

}  // namespace fragflow::glsl
