#pragma once

#include <string_view>

#include "fragflow/gpgpu_program.h"

namespace fragflow::tools {

/// `NAME=VALUE`. As in GLSL, `2` is an int, `2.0` a float and `true` a bool. Commas make a list, which is of floats if
/// one item is; a list of one item ends in a comma.
ShaderParameter parse_shader_parameter(std::string_view binding);

/// Lengths with commas between them. A scalar has none.
Shape parse_shape(std::string_view lengths);

}  // namespace fragflow::tools
