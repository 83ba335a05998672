#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Defines `blend(a, b, t)` for `float` and `vec4`. Unlike `mix`, it keeps out a NaN or an infinity of weight 0.
inline constexpr ShaderPiece kBlendCode = R"glsl(
float blend(float a, float b, float t) { return t > 0.0 ? a + (b - a) * t : a; }
vec4 blend(vec4 a, vec4 b, float t) { return t > 0.0 ? a + (b - a) * t : a; }
)glsl";

}  // namespace fragflow
