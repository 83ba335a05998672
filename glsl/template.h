#pragma once

#include <span>
#include <string>
#include <string_view>

#include "fragflow/gpgpu_program.h"
#include "glsl/text.h"

// Every name that the compiler makes up starts with `ff_`. A word of an author's that does so gets a second one.

namespace fragflow::glsl {

/// Generated code is numbered from here, so that a lower line number in a driver's log is a line of the author's.
inline constexpr int kFirstGeneratedLine = 20'000;

/// Hand-written GLSL, with what its `$name`s stand for.
struct Template {
  std::string_view code;
  /// Put in front of each parameter's name, in place of the `$`.
  std::string_view prefix;
  std::span<const ShaderParameter> constants{};
  std::span<const ShaderParameter> uniforms{};
  /// Words that go by another name in the shader.
  Bindings renamed{};
  /// What `BLOCK` and `RANK` are, for `#pragma unroll`.
  int block = 1;
  int rank = 1;
  /// Whether each pass through a loop adds 1 to `ff_iterations`.
  bool count_loops = false;
};

/// Plain GLSL, with the same comments and line numbers. Throws for a name that is unbound or unused, and for
/// uncountable loops.
std::string expand(const Template& source);

/// A program's pieces and its `user_code` as one text.
std::string joined_code(const ProgramSpec& spec);

/// The GLSL type of a value.
std::string parameter_type(const ShaderValue& value);
/// `const T name = value;`.
std::string declare_constant(std::string_view name, const ShaderValue& value);

/// A driver's errors, with their places as `name:line`, and the numbered lines of the program around the first.
std::string explain_log(std::string_view log, const ProgramSpec& spec);

}  // namespace fragflow::glsl
