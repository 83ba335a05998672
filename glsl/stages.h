#pragma once

#include <string>

#include "glsl/plan.h"

namespace fragflow::glsl {

/// The invocations in a compute shader's group.
inline constexpr int kGroupSize = 64;

/// All that differs between the stages: where a shader is, and how it writes there.
struct StageCode {
  /// Declares the outputs, and defines `int ff_position()`: the first position that this run of `main` computes.
  std::string declarations;
  /// Statements for the start and the end of `main`.
  std::string_view enter{};
  std::string_view leave{};
  /// Whether this run is to write the block's column `side`.
  std::string_view owns_side;
  /// Statements that come before the writes to that column.
  std::string_view seek_side{};
  /// Writes `$texel`, which is encoded, to `$output` for the block's row `$i`.
  std::string_view write;
};

StageCode fragment_code(const Plan& plan);
StageCode compute_code(const Plan& plan);

}  // namespace fragflow::glsl
