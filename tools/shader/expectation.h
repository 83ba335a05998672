#pragma once

#include "tools/shader/command.h"

namespace fragflow::tools {

/// Compares an output with the contents of the command's expected file. With a picture to draw, it says so on `out`.
CheckResult meets_expectation(Tensor actual, Tensor expected, const ShaderCommand& command, std::ostream& out);

}  // namespace fragflow::tools
