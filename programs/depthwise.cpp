#include "programs/depthwise.h"

#include <utility>

namespace fragflow {
namespace {

constexpr ShaderPiece kMultiplierCode = R"glsl(
int source_texel(int texel) { return !$multiplies ? texel : $has_one_channel ? 0 : quotient(texel, $multiplier); }

vec4 spread(vec4 v, int texel) {
  if (!$multiplies || $has_one_channel) return $multiplies ? v.xxxx : v;
  vec4 values;
#pragma unroll
  for (int i = 0; i < 4; ++i) { values[i] = lane(v, quotient(4 * texel + i, $multiplier) & 3); }
  return values;
}
)glsl";

constexpr ShaderPiece kDepthwiseSumsCode = R"glsl(
Block depthwise_sums(Walk walk, int texel) {
  Block sums = filled_block(vec4(0));
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
    vec4 cells[$slots];
#pragma unroll
    for (int q = 0; q < $slots; ++q) {
      vec4 v = x_texel(slot_row(x_row, s, q), source_texel(texel));
      cells[q] = spread(select(bvec4(slot_inside(s, q)), v, vec4(0)), texel);
    }
#pragma unroll
    for (int j = 0; j < $taps; ++j) {
      vec4 weight = w_texel(s.tap + j, 0, texel);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        if (REACHES(n, j)) sums[n] += cells[SLOT(n, j)] * weight;
      }
    }
  }
  return sums;
}
)glsl";

constexpr ShaderPiece kOneTexelMain = R"glsl(
void main() {
  Walk walk = begin_walk();
  store(depthwise_sums(walk, walk.texel));
})glsl";

// A texel's four channels became `$copies` whole texels of dy. Past its end, lanes go to padding lanes.
constexpr ShaderPiece kSeveralTexelsMain = R"glsl(
void main() {
  Walk walk = begin_walk();
  Block total = filled_block(vec4(0));
  for (int i = 0; i < $copies; ++i) {
    Block sums = depthwise_sums(walk, min(walk.texel * $copies + i, (x_shape.z - 1) >> 2));
#pragma unroll
    for (int from = 0; from < 4; ++from) {
      bvec4 is_target = equal(ivec4(0, 1, 2, 3), ivec4(quotient(4 * i + from, $copies)));
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) { total[n] += select(is_target, vec4(sums[n][from]), vec4(0)); }
    }
  }
  store(total);
})glsl";

ProgramSpec depthwise_spec(const Conv3DInfo& conv, Direction direction, const Tuning& tuning) {
  const bool is_backward = direction == Direction::backward;
  const int copies = is_backward ? conv.out_channels / conv.in_channels : 1;
  const WindowWalk walk{conv, direction, tuning, tuning.windows, copies == 1 ? 0 : 2 * copies};
  ProgramSpec spec{.name = is_backward ? "DepthwiseConv2DDerInputProgram" : "DepthwiseConv2DProgram",
                   .inputs = {walk.source("x"), {"w", Shape{taps_of(conv), 1, conv.out_channels}}},
                   .pieces = {kDepthwiseSumsCode, copies == 1 ? kOneTexelMain : kSeveralTexelsMain}};
  if (copies > 1) spec.uniforms.push_back({"copies", copies});
  Conv3DInfo read = conv;
  if (is_backward) read.in_channels = conv.out_channels;
  return walk.complete(with_multiplier(std::move(spec), read));
}

}  // namespace

ProgramSpec with_multiplier(ProgramSpec spec, const Conv3DInfo& conv) {
  const bool multiplies = conv.out_channels != conv.in_channels;
  spec.constants.insert(spec.constants.end(),
                        {{"multiplies", multiplies}, {"has_one_channel", multiplies && conv.in_channels == 1}});
  spec.uniforms.push_back({"multiplier", conv.out_channels / conv.in_channels});
  spec.pieces.insert(spec.pieces.begin(), kMultiplierCode);
  return spec;
}

DepthwiseConv2DProgram::DepthwiseConv2DProgram(const Conv3DInfo& conv, const Tuning& tuning)
    : GPGPUProgram{depthwise_spec(conv, Direction::forward, tuning)} {}

DepthwiseConv2DDerInputProgram::DepthwiseConv2DDerInputProgram(const Conv3DInfo& conv, const Tuning& tuning)
    : GPGPUProgram{depthwise_spec(conv, Direction::backward, tuning)} {}

}  // namespace fragflow
