#include "programs/conv.h"

#include "base/shapes.h"
#include "programs/contraction.h"

namespace fragflow {
namespace {

constexpr std::string_view kConvCode = R"glsl(
Block sums;
Row rows[$slots];
bool inside[$slots];

// Rows of the tile are source channels 4k and on; its columns are those of the target's texel.
Tile weights(int tap, int k, int texel) {
  ivec4 c = ($backward ? texel : k) * 4 + ivec4(0, 1, 2, 3);
  if ($backward) c = min(c, w_shape.y - 1);
  int t = $backward ? k : texel;
  Tile tile = Tile(w_texel(tap, c.x, t), w_texel(tap, c.y, t), w_texel(tap, c.z, t), w_texel(tap, c.w, t));
  if ($backward) return transposed(tile);
  return tile;
}

void add_channels(int tap, int k, int texel, const int lanes) {
  vec4 cells[$slots];
#pragma unroll
  for (int q = 0; q < $slots; ++q) { cells[q] = select(bvec4(inside[q]), x_texel(rows[q], k), vec4(0)); }
#pragma unroll
  for (int j = 0; j < $taps; ++j) {
    Tile tile = weights(tap + j, k, texel);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) {
      if (REACHES(n, j)) { ADD_PRODUCT(sums[n], cells[SLOT(n, j)], tile, lanes); }
    }
  }
}

void main() {
  Walk walk = begin_walk();
  sums = filled_block(vec4(0));
  int whole_texels = x_shape.z >> 2;
  int first = walk.copy * $channel_texels;
  int last = min(first + $channel_texels, whole_texels);
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
#pragma unroll
    for (int q = 0; q < $slots; ++q) {
      rows[q] = slot_row(x_row, s, q);
      inside[q] = slot_inside(s, q);
    }
    if ($has_whole_texels) {
      for (int k = first; k < last; ++k) add_channels(s.tap, k, walk.texel, 4);
    }
    if ($tail > 0 && (!$has_whole_texels || walk.copy == 0)) add_channels(s.tap, whole_texels, walk.texel, $tail);
  }
  store(sums);
})glsl";

constexpr std::string_view kDepthwiseCode = R"glsl(
void main() {
  Walk walk = begin_walk();
  Block sums = filled_block(vec4(0));
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
    vec4 cells[$slots];
#pragma unroll
    for (int q = 0; q < $slots; ++q) {
      cells[q] = select(bvec4(slot_inside(s, q)), x_texel(slot_row(x_row, s, q), walk.texel), vec4(0));
    }
#pragma unroll
    for (int j = 0; j < $taps; ++j) {
      vec4 weight = w_texel(s.tap + j, 0, walk.texel);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        if (REACHES(n, j)) sums[n] += cells[SLOT(n, j)] * weight;
      }
    }
  }
  store(sums);
})glsl";

Split split_channels(const Conv3DInfo& conv, Direction direction, const Tuning& tuning) {
  const WindowWalk whole{conv, direction, tuning};
  return split_steps(tuning, whole.fragments(), whole.source_shape()[-1] / 4, kMaxSummedSteps - 1);
}

ProgramSpec conv_spec(const ConvWalk& plan) {
  const WindowWalk& walk = plan.walk;
  const Conv3DInfo& conv = walk.conv();
  const int channels = walk.source_shape()[-1];
  return walk.complete({.name = std::string{conv.in_shape.rank() == 5 ? "Conv3D" : "Conv2D"} +
                                (walk.is_backward() ? "DerInputProgram" : "Program"),
                        .inputs = {{"x", as_lines(walk.source_shape())},
                                   {"w", Shape{taps_of(conv), conv.in_channels, conv.out_channels}}},
                        .constants = {{"has_whole_texels", channels >= 4}, {"tail", channels % 4}},
                        .uniforms = {{"channel_texels", plan.channels.steps_per_part}},
                        .user_code = std::string{kTileCode}.append(kConvCode)});
}

ProgramSpec depthwise_spec(std::string name, const WindowWalk& walk) {
  const Shape source = as_lines(walk.source_shape());
  return walk.complete({.name = std::move(name),
                        .inputs = {{"x", source}, {"w", Shape{taps_of(walk.conv()), 1, source[-1]}}},
                        .user_code = std::string{kDepthwiseCode}});
}

}  // namespace

ConvWalk::ConvWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning)
    : channels{split_channels(conv, direction, tuning)},
      walk{conv, direction, tuning, channels.steps_per_part, channels.parts} {}

ConvProgram::ConvProgram(const ConvWalk& conv) : GPGPUProgram{conv_spec(conv)} {}

DepthwiseConv2DProgram::DepthwiseConv2DProgram(const WindowWalk& forward)
    : GPGPUProgram{depthwise_spec("DepthwiseConv2DProgram", forward)} {}

DepthwiseConv2DDerInputProgram::DepthwiseConv2DDerInputProgram(const WindowWalk& backward)
    : GPGPUProgram{depthwise_spec("DepthwiseConv2DDerInputProgram", backward)} {}

}  // namespace fragflow
