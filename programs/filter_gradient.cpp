#include "programs/filter_gradient.h"

#include <algorithm>

#include "base/shapes.h"
#include "programs/contraction.h"
#include "programs/depthwise.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kPatchCode = R"glsl(
// The lines and columns of dy that a part sums, each from x up to y.
struct Patch { ivec2 lines; ivec2 columns; };

Patch patch_of(int part) {
  int band = quotient(part, $column_split.x);
  ivec2 first = ivec2(band * $lines_per_part, (part - band * $column_split.x) * $column_split.y);
  ivec2 last = min(first + ivec2($lines_per_part, $column_split.y), dy_shape.xy);
  return Patch(ivec2(first.x, last.x), ivec2(first.y, last.y));
}

// Whether column u of the pass that starts at `column` is in dy.
bool has_column(int column, const int u) { return u == 0 || !$is_ragged || column + u < dy_shape.y; }

vec4 dy_or_zero(int line, int column, const int u, int texel) {
  return select(bvec4(has_column(column, u)), dy_texel(dy_row(line, column, u), texel), vec4(0));
}
)glsl";

constexpr ShaderPiece kInputLineCode = R"glsl(
// The line of x that a tap's depth and height pair with a line of dy, and how many columns it has: none in the padding.
ivec2 input_line(int line, ivec2 tap) {
  int image = ROW_QUOTIENT(line, $out_size.y);
  int batch = $has_depth ? ROW_QUOTIENT(image, $out_size.x) : image;
  ivec2 o = ivec2($has_depth ? image - batch * $out_size.x : 0, line - image * $out_size.y);
  ivec2 p = o * $strides.xy + tap * $dilations.xy - $pad.xy;
  int keep = -int(all(lessThan(uvec2(p), uvec2($in_size.xy))));
  return ivec2((batch * $in_size.x + p.x) * $in_size.y + p.y, $in_size.z) & keep;
}

vec4 x_or_zero(ivec2 line, int first, const int n, int texel) {
  return select(bvec4(uint(first + n) < uint(line.y)), x_texel(x_row(line.x, first, n), texel), vec4(0));
}
)glsl";

// A block is rows of [taps * band]: the lanes of one or two texels of x, each with a tap of its own.
constexpr ShaderPiece kDenseFilterCode = R"glsl(
void main() {
  ivec3 at = block_origin();
  Patch area = patch_of(at.x);
  ivec3 tap[$x_texels];
  int texel[$x_texels];
  ivec2 band = band_of(at.z, x_shape.z);
#pragma unroll
  for (int t = 0; t < $x_texels; ++t) {
    int number = min(at.y + 4 * t, output_shape.y - 1) >> 2;
    int k = quotient($shares_tap ? at.y >> 2 : number, $band);
    int line = quotient(k, $window.z);
    int depth = quotient(line, $window.y);
    tap[t] = ivec3(depth, line - depth * $window.y, k - line * $window.z);
    texel[t] = number - k * $band;
    if ($grouped) texel[t] = min(band.x + texel[t], band.y - 1);
  }
  clear_sums();
  int own_side = side_of(at.z);
  for (int line = area.lines.x + own_side; line < area.lines.y; line += SHARERS) {
    ivec2 x_line[$x_texels];
#pragma unroll
    for (int t = 0; t < $x_texels; ++t) { x_line[t] = input_line(line, tap[t].xy); }
    for (int column = area.columns.x; column < area.columns.y; column += $columns) {
#pragma unroll
      for (int u = 0; u < $columns; ++u) {
        vec4 x[$x_texels];
#pragma unroll
        for (int t = 0; t < $x_texels; ++t) {
          int first = (column + u) * $strides.z + tap[t].z * $dilations.z - $pad.z;
          x[t] = x_or_zero(x_line[t] & ivec2(-1, -int(has_column(column, u))), first, 0, texel[t]);
        }
#pragma unroll
        for (int side = 0; side < $sides; ++side) {
          vec4 dy = dy_or_zero(line, column, u, at.z - own_side + side);
#pragma unroll
          for (int n = 0; n < BLOCK; ++n) {
            float value = BLOCK < 4 ? lane(x[0], (at.y + n) & 3) : x[n / 4][n & 3];
            if ((n & 3) < $lanes) sums[side * BLOCK + n] += value * dy;
          }
        }
      }
    }
  }
  store_sums(at.z);
})glsl";

constexpr ShaderPiece kFilterFromBandsCode = R"glsl(
void main() {
  ivec3 at = block_origin();
  ivec4 rows = min(groups_of(at.z, $group.y) * $group.x + at.y - 4 * band_of(at.z, 0).x, bands_shape.y - 1);
  vec4 weights;
#pragma unroll
  for (int i = 0; i < 4; ++i) { weights[i] = bands_texel(at.x, rows[i], at.z)[i]; }
  store(weights);
})glsl";

// A block is neighbouring taps of one line. Where they slide over the same columns of x, they share its slots.
constexpr ShaderPiece kDepthwiseFilterCode = R"glsl(
void main() {
  ivec3 at = block_origin();
  int part = quotient(at.x, $window.x * $window.y);
  int tap_line = at.x - part * $window.x * $window.y;
  int depth = $has_depth ? quotient(tap_line, $window.y) : 0;
  Patch area = patch_of(part);
  Block sums = filled_block(vec4(0));
  for (int line = area.lines.x; line < area.lines.y; ++line) {
    ivec2 x_line = input_line(line, ivec2(depth, tap_line - depth * $window.y));
    for (int column = area.columns.x; column < area.columns.y; column += $columns) {
      int first = column * $strides.z + at.y * $dilations.z - $pad.z;
      vec4 x[$slots];
#pragma unroll
      for (int q = 0; q < $slots; ++q) {
        int start = $slides ? first - $phase : first + q / BLOCK * $strides.z + q % BLOCK * $dilations.z;
        x[q] = spread(x_or_zero(x_line, start, $slides ? q + $phase : 0, source_texel(at.z)), at.z);
      }
#pragma unroll
      for (int u = 0; u < $columns; ++u) {
        vec4 dy = dy_texel(dy_row(line, column, u), at.z);
#pragma unroll
        for (int n = 0; n < BLOCK; ++n) {
          sums[n] += select(bvec4(has_column(column, u)), x[u * $slot_step + n] * dy, vec4(0));
        }
      }
    }
  }
  store(sums);
})glsl";

constexpr ShaderPiece kDilationFilterCode = R"glsl(
void main() {
  ivec3 at = block_origin();
  Patch area = patch_of(at.x);
  Block sums = filled_block(vec4(0));
  for (int line = area.lines.x; line < area.lines.y; ++line) {
    for (int column = area.columns.x; column < area.columns.y; column += $columns) {
#pragma unroll
      for (int u = 0; u < $columns; ++u) {
        vec4 dy = dy_or_zero(line, column, u, at.z);
        ivec4 won = winners_texel(line, min(column + u, dy_shape.y - 1), at.z) - at.y;
#pragma unroll
        for (int n = 0; n < BLOCK; ++n) { sums[n] += select(equal(won, ivec4(n)), dy, vec4(0)); }
      }
    }
  }
  store(sums);
})glsl";

/// Completes a program whose output is that of one part: splits dy into patches, and repeats the output for each.
/// Each of `sides` fragments takes as many of a patch's lines.
ProgramSpec over_patches(ProgramSpec spec, const Conv3DInfo& conv, const Tuning& tuning, int sides = 1) {
  const Shape dy = as_lines(conv.out_shape);
  Shape& output = spec.output.shape;
  const std::int64_t fragments =
      std::int64_t{output[0]} * ceil_div(output[1], spec.output.block) * texels_for(output[2]);
  const int passes_per_line = ceil_div(dy[1], tuning.columns);
  const int passes =
      split_long_sum(tuning, fragments, dy[0] * passes_per_line, output.elements(), dy.elements()).steps_per_part;
  const int passes_per_part = std::min(passes, passes_per_line);
  const int lines_per_part = ceil_div(passes / passes_per_part, sides) * sides;
  const int column_parts = ceil_div(passes_per_line, passes_per_part);

  output[0] = checked_length("the number of partial sums",
                             std::int64_t{output[0]} * ceil_div(dy[0], lines_per_part) * column_parts);
  spec.output.full_precision = true;
  const bool in_fours = tuning.fours && tuning.columns == 4;
  spec.inputs.emplace_back("dy", dy, in_fours ? Access::fours : Access::as_output);
  spec.iterations = std::int64_t{lines_per_part} / sides * (passes_per_part + 1);
  spec.unrolled = tuning.columns;
  spec.constants.insert(spec.constants.end(),
                        {{"columns", tuning.columns}, {"is_ragged", !in_fours || dy[1] % 4 != 0}});
  spec.uniforms.push_back({"lines_per_part", lines_per_part});
  spec.uniforms.push_back({"column_split", {column_parts, passes_per_part * tuning.columns}});
  spec.pieces.insert(spec.pieces.begin(), kPatchCode);
  return spec;
}

/// The same for a program that pairs dy with x.
ProgramSpec over_patches_of_x(ProgramSpec spec, const Conv3DInfo& conv, const Tuning& tuning, int sides = 1) {
  spec.constants.push_back({"has_depth", conv.in_shape.rank() == 5});
  spec.uniforms.insert(spec.uniforms.end(), {{"in_size", conv.in_size},
                                             {"out_size", conv.out_size},
                                             {"window", conv.filter_size},
                                             {"strides", conv.strides},
                                             {"dilations", conv.dilations},
                                             {"pad", conv.pad_before}});
  spec.pieces.insert(spec.pieces.begin(), kInputLineCode);
  return over_patches(std::move(spec), conv, tuning, sides);
}

ProgramSpec dense_filter_spec(const Conv3DInfo& conv, const ChannelGroups& groups, const Tuning& tuning) {
  const int rows = checked_length("the filter's size", std::int64_t{taps_of(conv)} * groups.band() * 4);
  // Both sides must have the same band.
  const Sides sides{tuning, groups.count == 1 || groups.target % 8 == 0 ? conv.out_channels : 1, true};
  const int block = tuning.products.block;
  return sides.complete(
      over_patches_of_x({.name = conv.in_shape.rank() == 5 ? "Conv3DDerFilterProgram" : "Conv2DDerFilterProgram",
                         .inputs = {{"x", as_lines(conv.in_shape)}},
                         .output = {.shape = {1, rows, conv.out_channels}, .block = block},
                         .constants = {{"x_texels", texels_for(block)},
                                       {"lanes", block < 4 ? 4 : std::min(conv.in_channels, 4)},
                                       {"shares_tap", block > 4 && groups.band() % 2 == 0},
                                       {"grouped", groups.count > 1},
                                       {"mixes_groups", groups.mix()}},
                         .uniforms = {{"band", groups.band()}, {"group", {groups.source, groups.target}}},
                         .pieces = {kGroupCode, kDenseFilterCode}},
                        conv, tuning, sides.sharers()));
}

ProgramSpec depthwise_filter_spec(const Conv3DInfo& conv, const Tuning& tuning) {
  const int taps = std::min(tuning.windows.block, conv.filter_size[2]);
  const bool slides = conv.dilations[2] == 1 && conv.strides[2] < taps;
  const int slot_step = slides ? conv.strides[2] : taps;
  const bool has_phase = tuning.fours && tuning.columns == 4 && slides && (taps >= 4 || taps == conv.filter_size[2]);
  return over_patches_of_x(
      with_multiplier(
          {.name = "DepthwiseConv2DDerFilterProgram",
           .inputs = {{"x", as_lines(conv.in_shape), has_phase ? Access::fours : Access::as_output}},
           .output = {.shape = {conv.filter_size[0] * conv.filter_size[1], conv.filter_size[2], conv.out_channels},
                      .block = taps},
           .constants = {{"slides", slides},
                         {"phase", has_phase ? -conv.pad_before[2] & 3 : 0},
                         {"slot_step", slot_step},
                         {"slots", (tuning.columns - 1) * slot_step + taps}},
           .pieces = {kDepthwiseFilterCode},
           .stage = tuning.windows.stage},
          conv),
      conv, tuning);
}

}  // namespace

Conv3DDerFilterProgram::Conv3DDerFilterProgram(const Conv3DInfo& conv, const ChannelGroups& groups,
                                               const Tuning& tuning)
    : GPGPUProgram{dense_filter_spec(conv, groups, tuning)} {}

FilterFromBandsProgram::FilterFromBandsProgram(int taps, const ChannelGroups& groups)
    : GPGPUProgram{
          {.name = "FilterFromBandsProgram",
           .inputs = {"bands"},
           .output = {.shape = {taps, groups.source, groups.count * groups.target}, .block = 1, .full_precision = true},
           .constants = {{"mixes_groups", true}},
           .uniforms = {{"group", {groups.source, groups.target}}},
           .pieces = {kGroupCode, kFilterFromBandsCode}}} {}

DepthwiseConv2DDerFilterProgram::DepthwiseConv2DDerFilterProgram(const Conv3DInfo& conv, const Tuning& tuning)
    : GPGPUProgram{depthwise_filter_spec(conv, tuning)} {}

Dilation2DBackpropFilterProgram::Dilation2DBackpropFilterProgram(const Conv3DInfo& conv, const Tuning& tuning)
    : GPGPUProgram{
          over_patches({.name = "Dilation2DBackpropFilterProgram",
                        .inputs = {{"winners", as_lines(conv.out_shape)}},
                        .output = {.shape = {1, taps_of(conv), conv.out_channels}, .block = tuning.windows.block},
                        .pieces = {kDilationFilterCode},
                        .stage = tuning.windows.stage},
                       conv, tuning)} {}

}  // namespace fragflow
