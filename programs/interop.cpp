#include "programs/interop.h"

#include "base/errors.h"
#include "programs/blend.h"

namespace fragflow {
namespace {

// It follows a `vec4 source_pixel(ivec2 at)`. All coordinates are x, then y.
constexpr ShaderPiece kResamplePixel = R"glsl(
vec4 resample(ivec2 at) {
  vec2 place = (vec2(at) + 0.5) * $source_per_target;
  if (!$bilinear) return source_pixel(min(ivec2(place), $source_size - 1));
  place = clamp(place - 0.5, vec2(0.0), vec2($source_size - 1));
  ivec2 first = ivec2(place);
  ivec2 second = min(first + 1, $source_size - 1);
  vec2 t = place - vec2(first);
  return blend(blend(source_pixel(first), source_pixel(ivec2(second.x, first.y)), t.x),
               blend(source_pixel(ivec2(first.x, second.y)), source_pixel(second), t.x), t.y);
}
)glsl";

constexpr ShaderPiece kHostSourcePixel = R"glsl(
uniform highp sampler2D host_plane0;
vec4 source_pixel(ivec2 at) {
  if ($flip) at.y = $source_size.y - 1 - at.y;
  vec4 v = textureLod(host_plane0, (vec2(at + $origin) + 0.5) / $texture_size, 0.0);
  return $srgb ? srgb_as_stored(v) : v;
}
)glsl";

constexpr ShaderPiece kFromPixelsMain = R"glsl(
void main() { store(reorder(resample(block_origin().yx)) * ($range.y - $range.x) + $range.x); }
)glsl";

constexpr ShaderPiece kTensorSourcePixel = R"glsl(
vec4 source_pixel(ivec2 at) { return vec4(image_texel($flip ? $source_size.y - 1 - at.y : at.y, at.x, 0)); }
)glsl";

// Drawing encodes sRGB, so decoding first stores the values as they are.
constexpr ShaderPiece kDrawMain = R"glsl(
void main() {
  vec4 v = reorder((resample(ivec2(gl_FragCoord.xy) - $origin) - $range.x) / ($range.y - $range.x));
  if ($srgb) {
    vec3 curve = pow((max(v.rgb, 0.04) + 0.055) / 1.055, vec3(2.4));
    v.rgb = mix(curve, v.rgb / 12.92, lessThan(v.rgb, vec3(0.04045)));
  }
  store(v);
}
)glsl";

/// Completes a program that takes `source` pixels to `target` pixels, both as width and height.
ProgramSpec with_transfer(ProgramSpec spec, const PixelTransfer& transfer, std::array<int, 2> source,
                          std::array<int, 2> target) {
  const auto ratio = [&](int axis) { return static_cast<float>(source[axis]) / static_cast<float>(target[axis]); };
  // Equal sizes need one fetch, not four.
  spec.constants = {{"bilinear", transfer.interpolation == Interpolation::bilinear && source != target},
                    {"srgb", transfer.is_srgb}};
  spec.uniforms.insert(spec.uniforms.end(), {{"source_size", {source[0], source[1]}},
                                             {"source_per_target", {ratio(0), ratio(1)}},
                                             {"origin", {transfer.region.x, transfer.region.y}},
                                             {"lanes", std::span<const int>{transfer.lanes}},
                                             {"range", {transfer.low, transfer.high}},
                                             {"flip", transfer.flip}});
  return spec;
}

}  // namespace

constexpr ShaderPiece kReorderLanes = R"glsl(
float pick_lane(vec4 v, int i) {
  return i < 4 ? lane(v, i) : i == 4 ? dot(v.rgb, vec3(0.299, 0.587, 0.114)) : float(i - 5);
}
vec4 reorder(vec4 v) {
  return vec4(pick_lane(v, $lanes.x), pick_lane(v, $lanes.y), pick_lane(v, $lanes.z), pick_lane(v, $lanes.w));
}
)glsl";

constexpr ShaderPiece kSrgbAsStored = R"glsl(
vec4 srgb_as_stored(vec4 v) {
  vec3 curve = 1.055 * pow(max(v.rgb, 0.003), vec3(1.0 / 2.4)) - 0.055;
  return vec4(roundEven(mix(curve, v.rgb * 12.92, lessThan(v.rgb, vec3(0.0031308))) * 255.0) / 255.0, v.a);
}
)glsl";

std::array<int, 4> lanes_of_channels(std::string_view channels) {
  // A letter's place here is its source in `PixelTransfer::lanes`.
  constexpr std::string_view kLetters = "rgbay";
  if (channels.empty() || channels.size() > 4 || channels.find_first_not_of(kLetters) != std::string_view::npos) {
    throw invalid_argument("channels is \"{}\", expected 1 to 4 of the letters \"{}\"", channels, kLetters);
  }
  std::array<int, 4> lanes{};
  for (std::size_t lane = 0; lane < channels.size(); ++lane)
    lanes[lane] = static_cast<int>(kLetters.find(channels[lane]));
  return lanes;
}

FromPixelsProgram::FromPixelsProgram(const PixelTransfer& transfer, const GlTexture& texture, const Shape& image)
    : GPGPUProgram{with_transfer(
          {.name = "FromPixelsProgram",
           .output = {.shape = image, .block = 1},
           .uniforms = {{"texture_size", {static_cast<float>(texture.width), static_cast<float>(texture.height)}}},
           .pieces = {kSrgbAsStored, kHostSourcePixel, kBlendCode, kResamplePixel, kReorderLanes, kFromPixelsMain}},
          transfer, {transfer.region.width, transfer.region.height}, {image[1], image[0]})} {}

DrawProgram::DrawProgram(const PixelTransfer& transfer, const Shape& image)
    : GPGPUProgram{with_transfer({.name = "DrawProgram",
                                  .inputs = {{"image", image}},
                                  .output = {.shape = {4}, .block = 1},
                                  .pieces = {kTensorSourcePixel, kBlendCode, kResamplePixel, kReorderLanes, kDrawMain}},
                                 transfer, {image[1], image[0]}, {transfer.region.width, transfer.region.height})} {}

}  // namespace fragflow
