#include "glsl/uniforms.h"

#include "glsl/template.h"

namespace fragflow::glsl {
namespace {

/// llvmpipe has 128, of which `gl_FragCoord` and packing take some.
constexpr std::size_t kMaxRelayedWords = 116;

constexpr std::string_view kVertexShader = R"glsl(#version $version
$declarations
void main() {
  int corner = gl_VertexID;
  gl_Position = vec4(corner == 1 ? 3.0 : corner == 4 ? 1.0 : -1.0,
                     corner == 2 ? 3.0 : corner == 4 ? 0.0 : corner == 5 ? 1.0 : -1.0, 0.0, 1.0);
$copies}
)glsl";

}  // namespace

std::string UniformDeclarations::add(const std::string& name, const ShaderValue& value) {
  if (!words_.contains(name)) return name;
  const std::string type = parameter_type(value);
  const Bindings bindings{{"$type", type}, {"$name", name}};
  const bool can_vary = type != "bool" && !type.ends_with(']');
  if (!dialect_.relays_uniforms || !can_vary || relayed_words_ + value.words().size() > kMaxRelayedWords) {
    in_fragment_shader_ += fill("uniform $type $name;\n", bindings);
    return name;
  }
  relayed_words_ += value.words().size();
  in_fragment_shader_ += fill("flat in $type $name;\n", bindings);
  in_vertex_shader_ += fill("uniform $type ff_relayed_$name;\nflat out $type $name;\n", bindings);
  copies_ += fill("  $name = ff_relayed_$name;\n", bindings);
  return "ff_relayed_" + name;
}

std::string UniformDeclarations::vertex_shader() const {
  return fill(kVertexShader,
              {{"$version", dialect_.version()}, {"$declarations", in_vertex_shader_}, {"$copies", copies_}});
}

}  // namespace fragflow::glsl
