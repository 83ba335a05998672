#include "glsl/uniforms.h"

#include "glsl/template.h"

namespace fragflow::glsl {
namespace {

/// Kept for the uniforms that say where a fragment is. They come last, and everything waits for them.
constexpr int kPlaceWords = 11;

constexpr std::string_view kRelayedByVertices = R"glsl(
flat in ivec4 ff_passed[$texels];
#define ff_relayed(texel, lane) ff_passed[texel][lane])glsl";

// The id is 0. Without it, the driver would read the uniform where the copy is used.
constexpr std::string_view kRelayedByCopy = R"glsl(
uniform ivec4 $words[$texels];
#define ff_relayed(texel, lane) ($words[texel][lane] | int(gl_WorkGroupID.y)))glsl";

constexpr std::string_view kTakeRelayed = R"glsl(
$declarations
void ff_take_relayed() {
$copies}
)glsl";

constexpr std::string_view kVertexShader = R"glsl(#version $version
$declarations
void main() {
  int corner = gl_VertexID;
  gl_Position = vec4(corner == 1 ? 3.0 : corner == 4 ? 1.0 : -1.0,
                     corner == 2 ? 3.0 : corner == 4 ? 0.0 : corner == 5 ? 1.0 : -1.0, 0.0, 1.0);
  $copy
}
)glsl";

}  // namespace

gl::UniformSource UniformDeclarations::add(const std::string& name, const ShaderValue& value) {
  if (!words_.contains(name)) return {name};
  const std::string type = parameter_type(value);
  const auto size = static_cast<int>(value.words().size());
  const bool finds_place = name == "ff_layout" || name == "ff_fold" || name == "ff_page";
  const int room = gl::kRelayedWords - (finds_place ? 0 : kPlaceWords);
  const bool is_relayed = dialect_.relays_uniforms && !type.ends_with(']') && relayed_words_ + size <= room;
  declarations_ += fill(is_relayed ? "$type $name;\n" : "uniform $type $name;\n", {{"$type", type}, {"$name", name}});
  if (!is_relayed) return {name};

  const int first = relayed_words_;
  std::string items;
  for (; relayed_words_ < first + size; ++relayed_words_) {
    items += fill("$comma$decode(ff_relayed($texel, $lane))",
                  {{"$comma", items.empty() ? "" : ", "},
                   {"$decode", value.type() == ShaderValue::Type::real ? "intBitsToFloat" : ""},
                   {"$texel", relayed_words_ / 4},
                   {"$lane", relayed_words_ % 4}});
  }
  copies_ += fill("  $name = $type($items);\n", {{"$name", name}, {"$type", type}, {"$items", items}});
  return {name, first};
}

std::string UniformDeclarations::text() const {
  if (!dialect_.relays_uniforms) return declarations_;
  return fill(std::string{dialect_.computes ? kRelayedByCopy : kRelayedByVertices}.append(kTakeRelayed),
              {{"$declarations", declarations_},
               {"$words", gl::kRelayedUniform},
               {"$texels", gl::kRelayedWords / 4},
               {"$copies", copies_}});
}

std::string vertex_shader(const Dialect& dialect, std::string_view version) {
  const bool relays = dialect.relays_uniforms;
  const std::string declarations = fill("uniform ivec4 $words[$texels];\nflat out ivec4 ff_passed[$texels];",
                                        {{"$words", gl::kRelayedUniform}, {"$texels", gl::kRelayedWords / 4}});
  const std::string copy = fill("ff_passed = $words;", {{"$words", gl::kRelayedUniform}});
  return fill(kVertexShader,
              {{"$version", version}, {"$declarations", relays ? declarations : ""}, {"$copy", relays ? copy : ""}});
}

}  // namespace fragflow::glsl
