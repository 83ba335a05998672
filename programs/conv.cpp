#include "programs/conv.h"

#include <utility>

#include "base/shapes.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kConvCode = R"glsl(
Row rows[$slots];
bool inside[$slots];
ivec4 source_groups, target_groups;

// Rows of the tile are source channels 4k and on; its columns are those of the target's texel.
Tile weights(int tap, int k, int texel) {
  int first = ($backward ? texel : k) * 4;
  int t = $backward ? k : texel;
  Tile tile = Tile(w_texel(w_row(tap, first, 0), t), w_texel(w_row(tap, first, 1), t),
                   w_texel(w_row(tap, first, 2), t), w_texel(w_row(tap, first, 3), t));
  if ($grouped) {
    ivec4 c = first + ivec4(0, 1, 2, 3) - ($backward || !$mixes_groups ? target_groups : source_groups) * w_shape.y;
    tile = Tile(w_texel(tap, c.x, t), w_texel(tap, c.y, t), w_texel(tap, c.z, t), w_texel(tap, c.w, t));
  }
  if ($backward) return transposed(tile);
  return tile;
}

// Selecting, unlike a weight of 0, keeps one group's infinities out of the others.
vec4 add_within_groups(vec4 sum, vec4 v, Tile t) {
  sum = select(equal(source_groups.xxxx, target_groups), sum + v.x * t.a, sum);
  sum = select(equal(source_groups.yyyy, target_groups), sum + v.y * t.b, sum);
  sum = select(equal(source_groups.zzzz, target_groups), sum + v.z * t.c, sum);
  return select(equal(source_groups.wwww, target_groups), sum + v.w * t.d, sum);
}

#define ADDS_PLAINLY(n, j) (REACHES(n, j) && !$mixes_groups)

void add_channels(int tap, int k, int texel, const int lanes) {
  if ($mixes_groups) source_groups = groups_of(k, $group.x);
  vec4 cells[$slots];
#pragma unroll
  for (int q = 0; q < $slots; ++q) { cells[q] = select(bvec4(inside[q]), x_texel(rows[q], k), vec4(0)); }
#pragma unroll
  for (int j = 0; j < $taps; ++j) {
#pragma unroll
    for (int side = 0; side < $sides; ++side) {
      Tile tile = weights(tap + j, k, texel + side);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        if (REACHES(n, j) && $mixes_groups) sums[n] = add_within_groups(sums[n], cells[SLOT(n, j)], tile);
        if (ADDS_PLAINLY(n, j)) { ADD_PRODUCT(sums[side * BLOCK + n], cells[SLOT(n, j)], tile, lanes, xy); }
      }
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        if (ADDS_PLAINLY(n, j)) { ADD_PRODUCT(sums[side * BLOCK + n], cells[SLOT(n, j)], tile, lanes, zw); }
      }
    }
  }
}

void main() {
  Walk walk = begin_walk();
  clear_sums();
  int whole_texels = x_shape.z >> 2;
  if ($grouped) target_groups = groups_of(walk.texel, $group.y);
  ivec2 band = $grouped ? band_of(walk.texel, x_shape.z) : ivec2(0, whole_texels);
  int first = band.x + walk.copy * $channel_texels;
  int last = min(first + $channel_texels, band.y);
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
  store_sums(walk.texel);
})glsl";

ChannelGroups walked_groups(const Conv3DInfo& conv, Direction direction, int count) {
  ChannelGroups groups{count, conv.in_channels / count, conv.out_channels / count};
  if (direction == Direction::backward) std::swap(groups.source, groups.target);
  return groups;
}

Blocking heavy_blocking(const Tuning& tuning) {
  return {tuning.products.stage, std::min(tuning.products.block, tuning.heavy_block), tuning.products.taps};
}

Split split_channels(const WindowWalk& whole, const ChannelGroups& groups, const Tuning& tuning) {
  const int steps = groups.count > 1 ? groups.band() : groups.source / 4;
  return split_steps(tuning, whole.fragments(), steps, kMaxSummedSteps - 1);
}

ProgramSpec conv_spec(const ConvWalk& plan) {
  const WindowWalk& walk = plan.walk;
  const Conv3DInfo& conv = walk.conv();
  const ChannelGroups& groups = plan.groups;
  const bool grouped = groups.count > 1;
  return plan.sides.complete(walk.complete(
      {.name = std::string{conv.in_shape.rank() == 5 ? "Conv3D" : "Conv2D"} +
               (walk.is_backward() ? "DerInputProgram" : "Program"),
       .inputs = {walk.source("x"),
                  {"w", Shape{taps_of(conv), conv.in_channels / groups.count, conv.out_channels},
                   grouped ? Access::as_output : Access::tiles}},
       .constants = {{"has_whole_texels", grouped || groups.source >= 4},
                     {"tail", grouped ? 0 : groups.source % 4},
                     {"grouped", grouped},
                     {"mixes_groups", groups.mix()}},
       .uniforms = {{"channel_texels", plan.channels.steps_per_part}, {"group", {groups.source, groups.target}}},
       .pieces = {kTileCode, kGroupCode, kConvCode},
       .unrolled = 4}));
}

}  // namespace

ConvWalk::ConvWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning, int group_count)
    : groups{walked_groups(conv, direction, group_count)},
      channels{split_channels({conv, direction, tuning, heavy_blocking(tuning)}, groups, tuning)},
      walk{conv, direction, tuning, heavy_blocking(tuning), channels.steps_per_part, channels.parts},
      // With groups, two sides could have different bands. Pairs of fragments gain nothing here.
      sides{tuning, group_count == 1 ? groups.target : 1, false} {}

ConvProgram::ConvProgram(const ConvWalk& conv) : GPGPUProgram{conv_spec(conv)} {}

}  // namespace fragflow
