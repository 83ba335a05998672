#pragma once

#include <string>
#include <vector>

#include "gl/program_source.h"
#include "glsl/plan.h"
#include "glsl/trial.h"

namespace fragflow::glsl {

/// Its inputs are the program's and then the operands, and its uniforms are in `uniform_values`' order.
struct Shader : gl::ProgramSource {
  /// Whether checked mode has any loop to count.
  bool has_loops = false;
  /// Whether it may leave texels unwritten.
  bool discards = false;
};

Shader compile(Plan plan);

/// Writes all that `compile`'s result depends on that may differ within a backend. It holds no size, and builds no
/// GLSL.
void write_key(const Plan& plan, std::string& key);

/// Writes the uniforms of a draw. The last one is `page_uniform(0)`.
void uniform_values(const Plan& plan, std::vector<ShaderValue>& values);

/// The uniform that says at which position or invocation a draw starts, and which trial it is.
ShaderValue page_uniform(int first_position, const Trial& trial = {});

}  // namespace fragflow::glsl
