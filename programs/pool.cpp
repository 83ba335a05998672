#include "programs/pool.h"

#include "base/shapes.h"

namespace fragflow {
namespace {

// Floats are compared as integers of the same order. That is exact on every driver, puts NaN on top, and leaves a
// value below -Infinity for padding.
constexpr ShaderPiece kOrderCode = R"glsl(
const ivec4 PADDING = ivec4(-0x7fffffff);

ivec4 order_of(vec4 v) {
  ivec4 size = floatBitsToInt(v) & 0x7fffffff;
  ivec4 flip = floatBitsToInt(v) >> 31 & (size - 0x7f800001) >> 31;
  return (size ^ flip) - flip;
}

vec4 value_of(ivec4 order) {
  return intBitsToFloat(abs(max(order, -0x7f800000)) | (order >> 31) << 31);
}
)glsl";

constexpr ShaderPiece kMaxPoolCandidates = R"glsl(
vec4 offset_of(int tap, int texel) { return vec4(0); }
vec4 candidate(vec4 cell, vec4 offset) { return cell; }
)glsl";

constexpr ShaderPiece kDilationCandidates = R"glsl(
vec4 offset_of(int tap, int texel) { return w_texel(tap, 0, texel); }
vec4 candidate(vec4 cell, vec4 offset) { return cell + offset; }
)glsl";

constexpr ShaderPiece kAnyCellWins = "ivec4 bar(Walk walk, int n) { return PADDING; }\n";

constexpr ShaderPiece kOnlyTheMaxWins = R"glsl(
ivec4 bar(Walk walk, int n) {
  int line = (walk.batch * $target_size.x + walk.at.x) * $target_size.y + walk.at.y;
  return order_of(peak_texel(line, min(walk.at.z + n, peak_shape.y - 1), walk.texel)) - 1;
}
)glsl";

constexpr ShaderPiece kMaxCode = R"glsl(
void main() {
  Walk walk = begin_walk();
  ivec4 best[BLOCK];
  ivec4 winner[BLOCK];
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    best[n] = bar(walk, n);
    winner[n] = ivec4(0x7fffffff);
  }
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
    vec4 cells[$slots];
#pragma unroll
    for (int q = 0; q < $slots; ++q) { cells[q] = x_texel(slot_row(x_row, s, q), walk.texel); }
#pragma unroll
    for (int j = 0; j < $taps; ++j) {
      vec4 offset = offset_of(s.tap + j, walk.texel);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        ivec4 order = min(order_of(candidate(cells[SLOT(n, j)], offset)), PADDING.x * (1 - 2 * int(slot_inside(s, SLOT(n, j)))));
        if ($finds_winner) winner[n] = select(greaterThan(order, best[n]), ivec4(s.tap + j), winner[n]);
        best[n] = max(best[n], order);
      }
    }
  }
  Block result;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { result[n] = $finds_winner ? Texel(winner[n]) : Texel(value_of(best[n])); }
  store(result);
})glsl";

constexpr ShaderPiece kMaxBackpropCode = R"glsl(
void main() {
  Walk walk = begin_walk();
  Block sums = filled_block(vec4(0));
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
    vec4 dy[$slots];
    ivec4 won[$slots];
#pragma unroll
    for (int q = 0; q < $slots; ++q) {
      dy[q] = select(bvec4(slot_inside(s, q)), dy_texel(slot_row(dy_row, s, q), walk.texel), vec4(0));
      won[q] = winners_texel(slot_row(winners_row, s, q), walk.texel) - s.tap;
    }
#pragma unroll
    for (int j = 0; j < $taps; ++j) {
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        if (REACHES(n, j)) sums[n] += select(equal(won[SLOT(n, j)], ivec4(j)), dy[SLOT(n, j)], vec4(0));
      }
    }
  }
  store(sums);
})glsl";

constexpr ShaderPiece kAverageCode = R"glsl(
// The cells of an output's window on one axis that lie inside the input, or 1 if there is none.
float cells_inside(int o, const int axis) {
  int start = o * $strides[axis] - $pad[axis];
  return float(max(min(start + $window[axis], ($backward ? $target_size : $source_size)[axis]) - max(start, 0), 1));
}

float cells_across_lines(ivec2 o) { return cells_inside(o.y, 1) * ($has_depth ? cells_inside(o.x, 0) : 1.0); }

// Where a step is a whole line of taps, its slots are the same columns at every step. Their sums are then taken first.
void main() {
  Walk walk = begin_walk();
  vec4 totals[$slots];
#pragma unroll
  for (int q = 0; q < $slots; ++q) { totals[q] = vec4(0); }
  for (int number = walk.first; number < walk.last; ++number) {
    Step s = take_step(walk, number);
    float share = $backward ? 1.0 / cells_across_lines(s.cell.xy) : 1.0;
#pragma unroll
    for (int q = 0; q < $slots; ++q) {
      bool inside = $taps > 1 ? s.inside : slot_inside(s, q);
      float own_share = $backward && $taps == 1 ? share / cells_inside(slot_column(s, q), 2) : share;
      totals[q] += select(bvec4(inside), x_texel(slot_row(x_row, s, q), walk.texel), vec4(0)) * own_share;
    }
  }
#pragma unroll
  for (int q = 0; q < $slots; ++q) {
    int column = walk.origin.z + q;
    if ($taps > 1) totals[q] = select(bvec4(uint(column) < uint($source_size.z)), totals[q], vec4(0));
    if ($taps > 1 && $backward) totals[q] *= 1.0 / cells_inside(column, 2);
  }
  Block sums = filled_block(vec4(0));
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
#pragma unroll
    for (int j = 0; j < $taps; ++j) {
      if (REACHES(n, j)) sums[n] += totals[SLOT(n, j)];
    }
    if (!$backward) sums[n] /= cells_across_lines(walk.at.xy) * cells_inside(walk.at.z + n, 2);
  }
  store(sums);
})glsl";

constexpr ShaderPiece kWinnerIndexCode = R"glsl(
void main() {
  int[5] at = output_coords();
  int winner = get_winners(at);
  int line = quotient(winner, $window.z);
  int depth = quotient(line, $window.y);
  ivec3 tap = ivec3(depth, line - depth * $window.y, winner - line * $window.z);
  ivec3 cell = ivec3(at[1], at[2], at[3]) * $strides + tap * $dilations - $pad;
  int in_input = ((at[0] * $in_batch * $in_size.x + cell.x) * $in_size.y + cell.y) * $in_size.z + cell.z;
  set_output(winner == 0x7fffffff ? -1 : ($in_filter ? winner : in_input) * output_shape[4] + at[4]);
})glsl";

ProgramSpec max_spec(const WindowWalk& walk, PoolResult result, bool adds_filter) {
  const Shape source = as_lines(walk.source_shape());
  const bool finds_winner = result != PoolResult::max;
  ProgramSpec spec{.name = adds_filter ? "Dilation2DProgram" : "Pool3DProgram",
                   .inputs = {walk.source("x")},
                   .output = {.dtype = finds_winner ? DType::int32 : DType::float32},
                   .constants = {{"finds_winner", finds_winner}},
                   .pieces = {kOrderCode, adds_filter ? kDilationCandidates : kMaxPoolCandidates,
                              result == PoolResult::winner_given_max ? kOnlyTheMaxWins : kAnyCellWins, kMaxCode}};
  if (adds_filter) spec.inputs.emplace_back("w", Shape{taps_of(walk.conv()), 1, source[-1]});
  if (result == PoolResult::winner_given_max) spec.inputs.emplace_back("peak", as_lines(walk.target_shape()));
  return walk.complete(std::move(spec));
}

ProgramSpec average_spec(std::string name, const WindowWalk& walk) {
  return walk.complete({.name = std::move(name), .inputs = {walk.source("x")}, .pieces = {kAverageCode}});
}

Shape output_volume(const Conv3DInfo& pool) {
  return {pool.batch, pool.out_size[0], pool.out_size[1], pool.out_size[2], pool.out_channels};
}

}  // namespace

Pool3DProgram::Pool3DProgram(const WindowWalk& forward, PoolResult result)
    : GPGPUProgram{max_spec(forward, result, false)} {}

Dilation2DProgram::Dilation2DProgram(const WindowWalk& forward, PoolResult result)
    : GPGPUProgram{max_spec(forward, result, true)} {}

MaxPool3DBackpropProgram::MaxPool3DBackpropProgram(const WindowWalk& backward)
    : GPGPUProgram{backward.complete({.name = "MaxPool3DBackpropProgram",
                                      .inputs = {backward.source("dy"), backward.source("winners")},
                                      .pieces = {kMaxBackpropCode}})} {}

AvgPoolProgram::AvgPoolProgram(const WindowWalk& forward) : GPGPUProgram{average_spec("AvgPoolProgram", forward)} {}

AvgPool2DBackpropProgram::AvgPool2DBackpropProgram(const WindowWalk& backward)
    : GPGPUProgram{average_spec("AvgPool2DBackpropProgram", backward)} {}

WinnerIndexProgram::WinnerIndexProgram(const Conv3DInfo& pool, WinnerIndex kind)
    : GPGPUProgram{{.name = "WinnerIndexProgram",
                    .inputs = {{"winners", output_volume(pool)}},
                    .output = {.shape = output_volume(pool), .dtype = DType::int32},
                    .uniforms = {{"window", pool.filter_size},
                                 {"strides", pool.strides},
                                 {"dilations", pool.dilations},
                                 {"pad", pool.pad_before},
                                 {"in_size", pool.in_size},
                                 {"in_batch", kind == WinnerIndex::in_batch ? 1 : 0},
                                 {"in_filter", kind == WinnerIndex::in_filter}},
                    .pieces = {kWinnerIndexCode}}} {}

PickProgram::PickProgram(const Shape& x_shape, const Shape& indices_shape)
    : GPGPUProgram{{.name = "PickProgram",
                    .inputs = {{"x", Shape{span_of(x_shape, 0, x_shape.rank())}}, {"indices"}},
                    .output = {.shape = indices_shape},
                    .pieces = {"void main() { set_output(get_x_or_zero(get_indices_flat(output_index()))); }"}}} {}

}  // namespace fragflow
