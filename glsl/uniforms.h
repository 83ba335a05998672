#pragma once

#include <string>

#include "glsl/compiler.h"
#include "glsl/text.h"

namespace fragflow::glsl {

/// Declares a shader's uniforms.
///
/// llvmpipe gathers each word of a uniform lane by lane wherever it is used, in some twenty instructions, but
/// broadcasts a flat input in one. So in a dialect that relays uniforms, their words are packed into one array, which
/// the vertex shader passes on. That shader is slow to compile, and so is the same for all programs. A compute shader
/// has a uniform broadcast outside any loop, so it copies the array there.
class UniformDeclarations {
 public:
  /// `words` are those of all that may use them, and must outlive this.
  UniformDeclarations(const Dialect& dialect, const Words& words) : dialect_{dialect}, words_{words} {}

  gl::UniformSource add(const std::string& name, const ShaderValue& value);

  /// In a dialect that relays, it defines `ff_take_relayed()`, which `main` must call first.
  std::string text() const;

 private:
  Dialect dialect_;
  const Words& words_;
  std::string declarations_;
  std::string copies_;
  int relayed_words_ = 0;
};

/// The one vertex shader of a dialect.
std::string vertex_shader(const Dialect& dialect, std::string_view version);

}  // namespace fragflow::glsl
