#pragma once

#include <string>
#include <string_view>

#include "glsl/plan.h"

namespace fragflow::glsl {

/// Declares a fragment shader's uniforms, and writes the vertex shader that goes with it.
///
/// llvmpipe gathers each word of a uniform lane by lane wherever it is used, in some twenty instructions, but
/// broadcasts a flat input in one. So in a dialect that relays uniforms, the vertex shader reads and passes them on.
class UniformDeclarations {
 public:
  /// `code` is all that may use them, and must outlive this.
  UniformDeclarations(const Dialect& dialect, std::string_view code) : dialect_{dialect}, code_{code} {}

  /// Gives the name by which the uniform is set.
  std::string add(const std::string& name, const ShaderValue& value);

  const std::string& in_fragment_shader() const { return in_fragment_shader_; }
  std::string vertex_shader() const;

 private:
  Dialect dialect_;
  std::string_view code_;
  std::string in_fragment_shader_;
  std::string in_vertex_shader_;
  std::string copies_;
  std::size_t relayed_words_ = 0;
};

}  // namespace fragflow::glsl
