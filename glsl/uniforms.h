#pragma once

#include <string>

#include "glsl/plan.h"
#include "glsl/text.h"

namespace fragflow::glsl {

/// Declares a fragment shader's uniforms, and writes the vertex shader that goes with it.
///
/// llvmpipe gathers each word of a uniform lane by lane wherever it is used, in some twenty instructions, but
/// broadcasts a flat input in one. So in a dialect that relays uniforms, the vertex shader reads and passes them on.
class UniformDeclarations {
 public:
  /// `words` are those of all that may use them, and must outlive this.
  UniformDeclarations(const Dialect& dialect, const Words& words) : dialect_{dialect}, words_{words} {}

  /// Gives the name by which the uniform is set.
  std::string add(const std::string& name, const ShaderValue& value);

  const std::string& in_fragment_shader() const { return in_fragment_shader_; }
  std::string vertex_shader() const;

 private:
  Dialect dialect_;
  const Words& words_;
  std::string in_fragment_shader_;
  std::string in_vertex_shader_;
  std::string copies_;
  std::size_t relayed_words_ = 0;
};

}  // namespace fragflow::glsl
