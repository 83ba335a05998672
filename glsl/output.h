#pragma once

#include <string>

#include "glsl/plan.h"

namespace fragflow::glsl {

/// The generated code on either side of a program's own, which finds the fragment's place and stores its values.
struct OutputCode {
  std::string before;
  std::string after;
};

OutputCode output_code(const Plan& plan);

}  // namespace fragflow::glsl
