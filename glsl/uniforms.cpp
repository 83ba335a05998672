#include "glsl/uniforms.h"

#include <fmt/core.h>

#include "glsl/template.h"
#include "glsl/text.h"

namespace fragflow::glsl {
namespace {

/// llvmpipe has 128, of which `gl_FragCoord` and packing take some.
constexpr std::size_t kMaxRelayedWords = 116;

constexpr std::string_view kVertexShader = R"glsl(#version <version>
<declarations>
void main() {
  int corner = gl_VertexID;
  gl_Position = vec4(corner == 1 ? 3.0 : corner == 4 ? 1.0 : -1.0,
                     corner == 2 ? 3.0 : corner == 4 ? 0.0 : corner == 5 ? 1.0 : -1.0, 0.0, 1.0);
<copies>}
)glsl";

}  // namespace

std::string UniformDeclarations::add(const std::string& name, const ShaderValue& value) {
  if (!mentions(code_, name)) return name;
  const std::string type = parameter_type(value);
  const bool can_vary = type != "bool" && !type.ends_with(']');
  if (!dialect_.relays_uniforms || !can_vary || relayed_words_ + value.words().size() > kMaxRelayedWords) {
    in_fragment_shader_ += fmt::format("uniform {} {};\n", type, name);
    return name;
  }
  relayed_words_ += value.words().size();
  in_fragment_shader_ += fmt::format("flat in {} {};\n", type, name);
  in_vertex_shader_ += fmt::format("uniform {0} ff_{1};\nflat out {0} {1};\n", type, name);
  copies_ += fmt::format("  {0} = ff_{0};\n", name);
  return "ff_" + name;
}

std::string UniformDeclarations::vertex_shader() const {
  return fill(kVertexShader,
              {{"version", dialect_.version()}, {"declarations", in_vertex_shader_}, {"copies", copies_}});
}

}  // namespace fragflow::glsl
