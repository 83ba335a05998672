#include "programs/frame_pixels.h"

#include <algorithm>
#include <cmath>

#include "programs/interop.h"

namespace fragflow {
namespace {

// Each of these three defines `plane_pixel`, which gives colours from 0 to 255.
constexpr ShaderPiece kPlanesInTextures = R"glsl(
uniform highp sampler2D host_plane0;
uniform highp sampler2D host_plane1;
uniform highp sampler2D host_plane2;
vec4 plane_pixel(const int plane, ivec2 at, ivec2 size) {
  vec2 place = (vec2(at) + 0.5) / vec2(size);
  if (plane == 1) return 255.0 * textureLod(host_plane1, place, 0.0);
  if (plane == 2) return 255.0 * textureLod(host_plane2, place, 0.0);
  vec4 v = textureLod(host_plane0, place, 0.0);
  return 255.0 * ($srgb ? srgb_as_stored(v) : v);
}
)glsl";

constexpr ShaderPiece kPlaneInExternalTexture = R"glsl(
uniform highp samplerExternalOES host_plane0;
vec4 plane_pixel(const int plane, ivec2 at, ivec2 size) {
  vec3 place = vec3((vec2(at) + 0.5) / vec2(size), 1.0);
  return 255.0 * texture(host_plane0, vec2(dot($to_s, place), dot($to_t, place)) / dot($to_q, place));
}
)glsl";

constexpr ShaderPiece kPlanesInBytes = R"glsl(
vec4 plane_pixel(const int plane, ivec2 at, ivec2 size) {
  int count = $pixel_bytes[plane];
  int first = $plane_starts[plane] + (at.y * size.x + at.x) * count;
  int shift = 8 * (first & 3);
  uint word = uint(get_bytes_flat(first >> 2)) >> shift;
  if (count == 3 && shift > 8) word |= uint(get_bytes_flat((first >> 2) + 1)) << (32 - shift);
  vec4 v = vec4((uvec4(word) >> uvec4(0, 8, 16, 24)) & 255u);
  if (count == 1) v.rgb = v.rrr;
  if (count < 4) v.a = 255.0;
  return $is_bgr ? v.bgra : v;
}
)glsl";

constexpr ShaderPiece kFrameColour = R"glsl(
// Near an edge, the weights of the pixels that are there add up to 1. No pixel is read for a weight of 0.
vec4 filtered(const int plane, ivec2 size, vec2 centre, vec2 radius) {
  radius = clamp(radius, vec2(1.0), vec2(2 * size));
  ivec2 first = max(ivec2(floor(centre - radius - 0.5)) + 1, 0);
  ivec2 last = min(ivec2(ceil(centre + radius - 0.5)) - 1, size - 1);
  ivec2 stride = ivec2(quotient(max(last.x - first.x, 0), $taps), quotient(max(last.y - first.y, 0), $taps)) + 1;
  stride |= 1;  // An even one would see only one side of the finest stripes.
  vec4 sum = vec4(0.0);
  float weights = 0.0;
  for (int y = first.y; y <= last.y; y += stride.y) {
    float row_weight = radius.y - abs(float(y) + 0.5 - centre.y);
    for (int x = first.x; x <= last.x; x += stride.x) {
      float weight = row_weight * (radius.x - abs(float(x) + 0.5 - centre.x));
      sum += weight * plane_pixel(plane, ivec2(x, y), size);
      weights += weight;
    }
  }
  return sum / weights;
}

vec4 frame_colour(Mapping m, ivec2 pixel) {
  vec2 point = vec2(pixel) + 0.5;
  vec2 centre = to_frame(m, point);
  // The test is written so that a NaN fails it.
  bool is_in_frame = all(greaterThanEqual(centre, vec2(0.0))) && all(lessThanEqual(centre, vec2($frame_size)));
  if (!is_shown(m, point) || !is_in_frame) return vec4($fill);
  // The filter lies along the frame's axes, and spreads as far on each as a turned one would.
  vec2 across = m.axes[0] * m.scale.x;
  vec2 down = m.axes[1] * m.scale.y;
  vec2 radius = $antialias ? sqrt(across * across + down * down) : vec2(1.0);
  vec4 first = filtered(0, $frame_size, centre, radius);
  if ($planes == 1) return first;
  ivec2 half_size = ($frame_size + 1) >> 1;
  vec2 chroma = filtered(1, half_size, 0.5 * centre, 0.5 * radius).xy;
  if ($planes == 3) chroma.y = filtered(2, half_size, 0.5 * centre, 0.5 * radius).x;
  chroma -= 128.0;
  vec3 rgb = (first.x - $luma.x) * $luma.y + vec3($chroma.x * chroma.y, dot($chroma.yz, chroma), $chroma.w * chroma.x);
  return vec4(clamp(rgb, 0.0, 255.0), 255.0);
}

Texel input_values(Mapping m, ivec2 pixel) {
  vec4 values = (reorder(frame_colour(m, pixel)) - $mean) / $deviation;
  return Texel($rounds ? roundEven(values) : values);
}
)glsl";

constexpr ShaderPiece kChannelsLastMain = R"glsl(
void main() {
  ivec4 at = block_origin();
  store(input_values(mapping_of(at.x), at.zy));
}
)glsl";

constexpr ShaderPiece kChannelsFirstMain = R"glsl(
void main() {
  ivec4 at = output_coords();
  set_output(lane(input_values(mapping_of(at.x), at.wz), at.y));
}
)glsl";

/// With Y from 0 to 1 and the others from -1/2 to 1/2, the standards define
///   Y = Kr R + Kg G + Kb B,  Cb = (B - Y) / (2 (1 - Kb)),  Cr = (R - Y) / (2 (1 - Kr)).
/// The limited range stores 16 + 219 Y and 128 + 224 C.
std::vector<ShaderParameter> yuv_uniforms(const YuvEncoding& encoding) {
  const bool is_601 = encoding.matrix == YuvMatrix::bt601;
  const float red = is_601 ? 0.299F : 0.2126F;
  const float blue = is_601 ? 0.114F : 0.0722F;
  const float green = 1 - red - blue;
  const float gain = encoding.full_range ? 1 : 255.0F / 224;
  const float red_of_cr = gain * 2 * (1 - red);
  const float blue_of_cb = gain * 2 * (1 - blue);
  return {{"luma", encoding.full_range ? ShaderValue{0.0F, 1.0F} : ShaderValue{16.0F, 255.0F / 219}},
          {"chroma", {red_of_cr, -blue_of_cb * blue / green, -red_of_cr * red / green, blue_of_cb}}};
}

void add_pixel_source(ProgramSpec& spec, const PixelSource& source) {
  const FrameFormat format = source.format;
  if (source.place == PixelSource::Place::textures) {
    spec.pieces = {kSrgbAsStored, kPlanesInTextures};
    spec.constants.push_back({"srgb", source.is_srgb});
  } else if (source.place == PixelSource::Place::external) {
    const auto row = [&](int i) {
      return ShaderValue{source.transform[i], source.transform[4 + i], source.transform[12 + i]};
    };
    spec.pieces = {kPlaneInExternalTexture};
    spec.uniforms.insert(spec.uniforms.end(), {{"to_s", row(0)}, {"to_t", row(1)}, {"to_q", row(3)}});
  } else {
    spec.pieces = {kPlanesInBytes};
    spec.inputs = {{"bytes", std::nullopt, Access::element}};
    spec.constants.insert(spec.constants.end(),
                          {{"pixel_bytes", {pixel_bytes(format, 0), pixel_bytes(format, 1), pixel_bytes(format, 2)}},
                           {"is_bgr", format == FrameFormat::bgr || format == FrameFormat::bgra}});
    spec.uniforms.push_back({"plane_starts", std::span<const int>{source.plane_starts}});
  }
}

ProgramSpec frame_pixels_spec(const FrameGeometry& geometry, const PixelSource& source, const PixelConversion& to) {
  const int planes = planes_of(source.format);
  const double radius = to.antialias ? std::max(geometry.largest_scale(), 1.0) : 1;
  const auto taps = static_cast<int>(std::min<double>(std::ceil(2 * radius) + 1, FramePixelsProgram::kMaxTaps));
  ProgramSpec spec{
      .name = "FramePixelsProgram",
      .output = {.shape = frame_pixels_shape(geometry, to), .dtype = to.dtype, .block = to.channels_first ? 0 : 1},
      .constants = {{"planes", planes}, {"antialias", to.antialias}, {"rounds", to.dtype == DType::int32}},
      .uniforms = yuv_uniforms(source.encoding),
      .iterations = std::int64_t{planes} * taps * (taps + 1)};
  spec.uniforms.insert(spec.uniforms.end(), {{"frame_size", std::span<const int>{geometry.frame_size}},
                                             {"taps", taps},
                                             {"fill", to.fill},
                                             {"lanes", std::span<const int>{to.lanes}},
                                             {"mean", std::span<const float>{to.mean}},
                                             {"deviation", std::span<const float>{to.deviation}}});
  add_pixel_source(spec, source);
  spec.pieces.insert(spec.pieces.end(),
                     {kReorderLanes, kFrameColour, to.channels_first ? kChannelsFirstMain : kChannelsLastMain});
  return geometry.added_to(std::move(spec));
}

}  // namespace

int planes_of(FrameFormat format) { return format == FrameFormat::i420 ? 3 : format == FrameFormat::nv12 ? 2 : 1; }

int pixel_bytes(FrameFormat format, int plane) {
  if (format == FrameFormat::rgb || format == FrameFormat::bgr) return 3;
  if (format == FrameFormat::rgba || format == FrameFormat::bgra) return 4;
  return format == FrameFormat::nv12 && plane == 1 ? 2 : 1;
}

Shape frame_pixels_shape(const FrameGeometry& geometry, const PixelConversion& conversion) {
  const auto [width, height] = geometry.view_size;
  return conversion.channels_first ? Shape{geometry.regions, conversion.channels, height, width}
                                   : Shape{geometry.regions, height, width, conversion.channels};
}

FramePixelsProgram::FramePixelsProgram(const FrameGeometry& geometry, const PixelSource& source,
                                       const PixelConversion& conversion)
    : GPGPUProgram{frame_pixels_spec(geometry, source, conversion)} {}

}  // namespace fragflow
