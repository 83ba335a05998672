#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/backend.h"
#include "fragflow/file_path.h"
#include "fragflow/testing.h"

namespace fragflow::tools {

/// The flags of `fragflow shader`.
struct ShaderCommand {
  FilePath shader;
  /// Each is `[NAME=]FILE`.
  std::vector<std::string> inputs;
  std::vector<std::string> gradients;
  /// Each is `NAME=VALUE`.
  std::vector<std::string> uniforms;
  std::vector<std::string> constants;
  std::optional<std::string> shape;
  std::optional<DType> dtype;
  std::optional<std::int64_t> iterations;
  std::optional<int> block;
  int span = 1;
  FilePath output;
  FilePath expected;
  FilePath difference_picture;
  Tolerance tolerance;
  /// The values of black and of white.
  std::array<float, 2> range{0, 1};
  bool time = false;
};

/// `fragflow shader`: runs a file of GLSL in checked mode. It fails if the output or a gradient is wrong.
void run_shader(BackendOptions options, const ShaderCommand& command, std::ostream& out);

}  // namespace fragflow::tools
