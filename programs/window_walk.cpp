#include "programs/window_walk.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow {
namespace {

// Beyond it, a line of taps has many slots and shares few.
constexpr int kMaxUnrolledStride = 4;

constexpr ShaderPiece kWalkCode = R"glsl(
struct Walk {
  ivec3 at;      // depth, height and first column in the target
  int texel;
  int batch;
  int copy;
  ivec3 origin;  // the source cell of step 0 on each axis
  ivec3 tap;     // and its tap
  int first;
  int last;
};
struct Step { ivec3 cell; int line; int tap; bool inside; };

#define REACHES(n, j) ((n * $reach.x + j * $reach.y + $reach.z) % $reach.w == 0)
#define SLOT(n, j) ((n * $reach.x + j * $reach.y + $reach.z) / $reach.w)

// Input p is tap k of output o if o * stride + k * dilation = p + pad. Gives (o, k) for the least k with o in range.
ivec2 first_window(int p, int pad, int stride, int dilation, int size, int source_step, int tap_step, int gcd, int inverse) {
  p += pad;
  int reduced = quotient(p, gcd);
  int k = (reduced - quotient(reduced, tap_step) * tap_step) * inverse;
  k -= quotient(k, tap_step) * tap_step;
  bool reached = reduced * gcd == p && k <= quotient(p, dilation);
  int o = quotient(int(reached) * (p - k * dilation), stride);
  int skipped = quotient(max(o - size - source_step, 0), -source_step);
  return ivec2(reached ? o + skipped * source_step : -1, k + skipped * tap_step);
}

// The same without dilation, for a stride that is a constant.
ivec2 first_plain_window(int p, int pad, const int stride, int size) {
  int o = min(int(uint(p + pad) / uint(stride)), size - 1);
  return ivec2(o, p + pad - o * stride);
}

// No division waits for another: a fragment with few taps would spend most of its time on such a chain.
Walk begin_walk() {
  ivec3 place = block_origin();
  int image = ROW_QUOTIENT(place.x, $target_size.y);
  int volume = $has_depth ? ROW_QUOTIENT(place.x, $target_size.x * $target_size.y) : image;
  int part = ROW_QUOTIENT(place.x, $lines.x);
  Walk walk;
  walk.at = ivec3(image - volume * ($has_depth ? $target_size.x : 1), place.x - image * $target_size.y, place.y);
  walk.texel = place.z;
  walk.batch = volume - part * $batch;
  walk.copy = ROW_QUOTIENT(place.x, $lines.y);
  walk.first = (part - walk.copy * $split.x) * $split.y;
  walk.last = min(walk.first + $split.y, $steps.x * $steps.y * $steps.z);
  walk.origin = walk.at * $strides - $pad;
  walk.tap = ivec3(0);
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    if ($backward && a == 2 && BLOCK > 1) {
      walk.origin[a] = walk.at[a] / $reach.w + $column_offset;
    } else if ($backward && (a > 0 || $has_depth)) {
      ivec2 window = $plain_strides[a] > 0
          ? first_plain_window(walk.at[a], $pad[a], max($plain_strides[a], 1), $source_size[a])
          : first_window(walk.at[a], $pad[a], $strides[a], $dilations[a], $source_size[a], $source_step[a],
                         $tap_step[a], $gcd[a], $inverse[a]);
      walk.origin[a] = window.x;
      walk.tap[a] = window.y;
    }
  }
  return walk;
}

Step take_step(Walk walk, int number) {
  int line = $taps > 1 ? number : quotient(number, $steps.z);
  int depth = $has_depth ? quotient(line, $steps.y) : 0;
  ivec3 i = ivec3(depth, line - depth * $steps.y, $taps > 1 ? 0 : number - line * $steps.z);
  ivec3 cell = walk.origin + i * $source_step;
  ivec3 tap = walk.tap + i * $tap_step;
  bool inside = all(lessThan(uvec2(cell.xy), uvec2($source_size.xy))) && all(lessThan(tap, $window));
  int keep = -int(inside);
  return Step(cell, keep & ((walk.batch * $source_size.x + cell.x) * $source_size.y + cell.y),
              keep & ((tap.x * $window.y + tap.y) * $window.z + tap.z), inside);
}

int slot_column(Step s, int q) { return s.cell.z + ($taps > 1 ? q : q * $slot_spacing); }
bool slot_inside(Step s, int q) { return s.inside && uint(slot_column(s, q)) < uint($source_size.z); }
#define slot_row(row_of, s, q) \
  row_of(s.line, $taps > 1 ? s.cell.z - $phase : slot_column(s, q), $taps > 1 ? q + $phase : 0)
)glsl";

/// The x in [0, modulus) with `value * x = 1` modulo `modulus`, by Euclid's extended algorithm.
int modular_inverse(int value, int modulus) {
  std::array<std::int64_t, 2> remainders{modulus, value};
  std::array<std::int64_t, 2> factors{0, 1};
  while (remainders[1] != 0) {
    const std::int64_t times = remainders[0] / remainders[1];
    remainders = {remainders[1], remainders[0] - times * remainders[1]};
    factors = {factors[1], factors[0] - times * factors[1]};
  }
  return static_cast<int>((factors[0] % modulus + modulus) % modulus);
}

Extent3 with_depth(const Extent2& extent, int depth) { return {depth, extent[0], extent[1]}; }

}  // namespace

Conv3DInfo as_volume(const Conv2DInfo& conv) {
  return {conv.batch,
          conv.in_channels,
          conv.out_channels,
          with_depth(conv.in_size, 1),
          with_depth(conv.out_size, 1),
          with_depth(conv.filter_size, 1),
          with_depth(conv.strides, 1),
          with_depth(conv.dilations, 1),
          with_depth(conv.pad_before, 0),
          conv.in_shape,
          conv.out_shape};
}

Shape as_lines(const Shape& shape) { return {span_of(shape, 0, shape.rank() - 2), shape[-2], shape[-1]}; }

WindowWalk::WindowWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning, const Blocking& kind,
                       int step_iterations, int copies)
    : conv_{conv}, direction_{direction}, stage_{kind.stage}, step_iterations_{step_iterations}, copies_{copies} {
  for (int axis = 0; axis < 3; ++axis) axes_[axis] = plan_axis(axis);
  plan_columns(kind);
  const int stride = conv.strides[2];
  has_phase_ = tuning.fours && taps_ > 1 && (is_backward() ? block_ / stride : block_ * stride) % 4 == 0;
  if (has_phase_) phase_ = (is_backward() ? column_offset_ : -conv.pad_before[2]) & 3;
  split_ = split_steps(tuning, fragments() * copies, axes_[0].steps * axes_[1].steps * axes_[2].steps,
                       std::max(1, kMaxSummedSteps / (step_iterations + 1)));
}

WindowWalk::Axis WindowWalk::plan_axis(int axis) const {
  const int dilation = conv_.dilations[axis];
  if (!is_backward()) return {.steps = conv_.filter_size[axis], .source_step = dilation};
  const int gcd = std::gcd(conv_.strides[axis], dilation);
  const int tap_step = conv_.strides[axis] / gcd;
  const int inverse = modular_inverse(dilation / gcd, tap_step);
  checked_length("the stride times the dilation's inverse", std::int64_t{inverse} * tap_step);
  const int steps =
      std::min(ceil_div(conv_.filter_size[axis], tap_step), ceil_div(conv_.out_size[axis], dilation / gcd));
  return {steps, -dilation / gcd, tap_step, gcd, inverse};
}

void WindowWalk::plan_columns(const Blocking& kind) {
  const int width = conv_.filter_size[2];
  const int stride = conv_.strides[2];
  const int pad = conv_.pad_before[2];
  const bool is_narrow =
      conv_.dilations[2] == 1 && (width > 1 || is_backward()) && width <= kind.taps && stride <= kMaxUnrolledStride;
  block_ = block_for(kind, target_shape()[-2]);

  if (!is_backward()) {
    if (is_narrow) reach_ = {stride, 1, 0, 1};
    slot_spacing_ = stride;
  } else if (block_ == 1 || (stride > 1 && (!is_narrow || block_ % stride != 0)) || width > 3 * conv_.out_size[2]) {
    // The texels of a block would need different taps, or most taps would miss the source.
    block_ = 1;
    return;
  } else if (is_narrow) {
    // A block starts at a multiple of the stride, so which taps reach which of its texels is fixed.
    const int lead = ceil_div(width - 1, stride);
    reach_ = {1, -1, pad % stride + lead * stride, stride};
    column_offset_ = pad / stride - lead;
  } else {
    axes_[2].steps = width;
    column_offset_ = pad;
  }
  if (is_narrow) {
    taps_ = width;
    axes_[2].steps = 1;
  }
  slots_ = ((block_ - 1) * reach_[0] + std::max(0, (taps_ - 1) * reach_[1]) + reach_[2]) / reach_[3] + 1;
}

std::int64_t WindowWalk::fragments() const {
  const Shape lines = as_lines(target_shape());
  return std::int64_t{lines[0]} * ceil_div(lines[1], block_) * texels_for(lines[2]);
}

ProgramInput WindowWalk::source(std::string name) const {
  return {std::move(name), as_lines(source_shape()), has_phase_ ? Access::fours : Access::as_output};
}

ProgramSpec WindowWalk::complete(ProgramSpec spec) const {
  const auto per_axis = [&](int Axis::*member) {
    return ShaderValue{axes_[0].*member, axes_[1].*member, axes_[2].*member};
  };
  const auto plain_stride = [&](int axis) {
    const bool is_gathered = is_backward() && (axis < 2 || block_ == 1);
    return is_gathered && conv_.dilations[axis] == 1 && conv_.strides[axis] <= 2 ? conv_.strides[axis] : 0;
  };
  spec.output.shape = as_lines(target_shape());
  const int lines = spec.output.shape[0];
  spec.output.shape[0] = checked_length("the number of partial results", std::int64_t{parts()} * lines);
  spec.output.block = block_;
  spec.stage = stage_;
  spec.unrolled *= std::max(taps_, ceil_div(slots_, block_));
  spec.output.full_precision = spec.output.full_precision || parts() > 1;
  spec.iterations = std::int64_t{split_.steps_per_part} * (step_iterations_ + 1);
  spec.constants.insert(spec.constants.end(), {{"backward", is_backward()},
                                               {"has_depth", conv_.in_shape.rank() == 5},
                                               {"plain_strides", {plain_stride(0), plain_stride(1), plain_stride(2)}},
                                               {"taps", taps_},
                                               {"slots", slots_},
                                               {"phase", phase_},
                                               {"reach", std::span<const int>{reach_}}});
  spec.uniforms.insert(spec.uniforms.end(), {{"batch", conv_.batch},
                                             {"lines", {lines, lines * split_.parts}},
                                             {"source_size", is_backward() ? conv_.out_size : conv_.in_size},
                                             {"target_size", is_backward() ? conv_.in_size : conv_.out_size},
                                             {"window", conv_.filter_size},
                                             {"strides", conv_.strides},
                                             {"dilations", conv_.dilations},
                                             {"pad", conv_.pad_before},
                                             {"steps", per_axis(&Axis::steps)},
                                             {"source_step", per_axis(&Axis::source_step)},
                                             {"tap_step", per_axis(&Axis::tap_step)},
                                             {"gcd", per_axis(&Axis::gcd)},
                                             {"inverse", per_axis(&Axis::inverse)},
                                             {"slot_spacing", slot_spacing_},
                                             {"column_offset", column_offset_},
                                             {"split", {split_.parts, split_.steps_per_part}}});
  spec.pieces.insert(spec.pieces.begin(), kWalkCode);
  return spec;
}

}  // namespace fragflow
