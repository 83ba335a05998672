#include "programs/resample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/shapes.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kResampleWeights = R"glsl(
const int BICUBIC = 0, AREA = 1, TRIANGLE = 2, KEYS = 3, MITCHELL = 4, GAUSSIAN = 7;

float cubic(float d, const float a) {
  return d < 1.0 ? ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0 : a * (d - 1.0) * (d - 2.0) * (d - 2.0);
}

// At a distance within the radius.
float filter_at(float d) {
  if ($kind == TRIANGLE) return 1.0 - d;
  if ($kind == KEYS) return cubic(d, -0.5);
  if ($kind == MITCHELL) {
    return d < 1.0 ? (7.0 / 6.0 * d - 2.0) * d * d + 8.0 / 9.0 : ((2.0 - 7.0 / 18.0 * d) * d - 10.0 / 3.0) * d + 16.0 / 9.0;
  }
  if ($kind == GAUSSIAN) return exp(-2.0 * d * d);
  float angle = 3.14159265 * d;
  return d <= 1e-3 ? 1.0 : $radius * cos_and_sin(angle).y * cos_and_sin(angle / $radius).y / (angle * angle);
}

float bicubic_weight(float position, int pixel) {
  float t = roundEven(fract(position) * 1024.0) / 1024.0;
  float sum = 0.0;
#pragma unroll
  for (int tap = 0; tap < 4; ++tap) {
    int read = int(floor(position)) + tap - 1;
    float d = abs(float(tap - 1) - t);
    if ($centre > 0.0) sum += read == pixel ? cubic(d, -0.5) : 0.0;
    if ($centre == 0.0) sum += clamp(read, 0, $size - 1) == pixel ? cubic(d, -0.75) : 0.0;
  }
  return sum;
}

// What a source pixel counts for in pixel i of the result, before the division by their total.
float weight(int i, int pixel) {
  // It is rounded on its own, as in TensorFlow, since a weight can jump with its last bit.
  float middle = opaque_copy((float(i) + $centre) * $scale, 0);
  if ($kind == BICUBIC) return bicubic_weight(middle - $centre, pixel);
  float d = abs(float(pixel) + 0.5 - middle);
  if ($kind == AREA) return clamp(0.5 * ($scale + 1.0) - d, 0.0, min($scale, 1.0));
  d *= $narrowing;
  return d < $radius ? filter_at(d) : 0.0;
}

// The pixels of the other side that one of this side may be paired with, from x up to y.
ivec2 span_of(int own, int others) {
  int first = int(max(float(own) * $span_start.x + $span_start.y, 0.0));
  return ivec2(first, min(first + $span, others));
}
)glsl";

constexpr ShaderPiece kResampleTotalsMain = R"glsl(
void main() {
  ivec2 span = span_of(block_origin().x, $size);
  float total = 0.0;
  for (int pixel = span.x; pixel < span.y; ++pixel) total += weight(block_origin().x, pixel);
  store(vec4(total));
})glsl";

// A pixel with no weight takes no part, even if it is not finite.
constexpr ShaderPiece kResampleMain = R"glsl(
void main() {
  ivec4 at = block_origin();
  ivec2 span = span_of(at.y, x_shape.y);
  vec4 sum = vec4(0.0);
  for (int other = span.x; other < span.y; ++other) {
    float share = $backward ? weight(other, at.y) : weight(at.y, other);
    if (share != 0.0) sum += ($backward ? share / totals_texel(other, 0).x : share) * x_texel(at.x, other, at.z, at.w);
  }
  store($backward ? sum : sum / totals_texel(at.y, 0).x);
})glsl";

/// Completes a program that loops over the pixels which each of its own is paired with.
ProgramSpec over_spans(ProgramSpec spec, const ResizedAxis& axis, const ResampleFilter& filter, bool is_backward) {
  using Kind = ResampleFilter::Kind;
  constexpr std::array kRadii{2.0, 0.0, 1.0, 2.0, 2.0, 3.0, 5.0, 1.5};
  const double radius = kRadii.at(static_cast<std::size_t>(filter.kind));
  const float widening = filter.antialias && filter.kind != Kind::bicubic ? std::max(axis.scale, 1.0F) : 1.0F;
  // Output i reads within `reach` of source pixel `i * step + offset`.
  double reach = filter.kind == Kind::area ? (axis.scale + 1.0) / 2 : radius * widening;
  double step = axis.scale;
  double offset = axis.centre * (step - 1);
  const int others = is_backward ? axis.length : axis.size;
  if (is_backward && step > 0) {
    step = 1 / step;
    offset *= -step;
    reach *= step;
  } else if (is_backward) {
    reach = others;  // Every output lies on the first pixel.
  }
  reach += others * 0x1p-20;  // Positions are rounded to float32.
  const auto span = static_cast<int>(std::min<double>(std::floor(2 * reach) + 2, others));
  spec.iterations = span;
  spec.constants.insert(spec.constants.end(),
                        {{"kind", static_cast<int>(filter.kind)}, {"radius", radius}, {"centre", axis.centre}});
  spec.uniforms = {{"size", axis.size},
                   {"scale", axis.scale},
                   {"narrowing", 1 / widening},
                   {"span", span},
                   {"span_start", {static_cast<float>(step), static_cast<float>(offset - reach)}}};
  spec.pieces.insert(spec.pieces.begin(), kResampleWeights);
  return spec;
}

}  // namespace

ResampleTotalsProgram::ResampleTotalsProgram(const ResizedAxis& axis, const ResampleFilter& filter)
    : GPGPUProgram{over_spans({.name = "ResampleTotalsProgram",
                               .output = {.shape = {axis.length, 1}, .block = 1, .full_precision = true},
                               .pieces = {kResampleTotalsMain}},
                              axis, filter, false)} {}

ResampleProgram::ResampleProgram(const Shape& x, const ResizedAxis& axis, const ResampleFilter& filter,
                                 Direction direction)
    : GPGPUProgram{
          over_spans({.name = "ResampleProgram",
                      .inputs = {{"x", x}, "totals"},
                      .output = {.shape = with_length(x, 1, direction == Direction::backward ? axis.size : axis.length),
                                 .block = 1},
                      .constants = {{"backward", direction == Direction::backward}},
                      .pieces = {kResampleMain}},
                     axis, filter, direction == Direction::backward)} {}

}  // namespace fragflow
