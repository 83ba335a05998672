#pragma once

#include <iosfwd>
#include <string>

#include "fragflow/testing.h"
#include "tools/shader/user_shader.h"

namespace fragflow::tools {

/// Compares `gradient`, for one input of `forward`, with finite differences, and says on `out` if they agree. It reads
/// the same inputs, `dy`, and the output as `y` unless an input has that name.
CheckResult check_gradient_shader(UserShader& forward, UserShader& gradient, const NamedTensors& inputs,
                                  const std::string& input, std::ostream& out);

}  // namespace fragflow::tools
