#pragma once

#include <string>
#include <vector>

#include "glsl/plan.h"

namespace fragflow::glsl {

/// A fragment shader, with its samplers' names (inputs, then operands) and its uniforms' in `uniform_values`' order.
struct Shader {
  std::string text;
  std::string vertex_text;
  std::vector<std::string> samplers;
  std::vector<std::string> uniforms;
  /// Whether checked mode has any loop to count.
  bool has_loops = false;
};

Shader compile(Plan plan);

/// Writes all that `compile`'s result depends on, but for the dialect. It holds no size, and builds no GLSL.
void write_key(const Plan& plan, std::string& key);

/// Writes the uniforms of a draw. The last one is `page_uniform(0)`.
void uniform_values(const Plan& plan, std::vector<ShaderValue>& values);

/// The uniform that picks a page of the output. With `allowed_iterations`, in checked mode, the draw is a probe: only
/// fragments that loop more often than that survive.
ShaderValue page_uniform(int first_position, int allowed_iterations = -1);

}  // namespace fragflow::glsl
