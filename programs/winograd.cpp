#include "programs/winograd.h"

#include <algorithm>

#include "base/shapes.h"

namespace fragflow {
namespace {

/// The most values that the transformed tensors may hold together: 256 MB.
constexpr double kMaxTransformedValues = 1 << 26;

// The six points are 0, a, -a, b, -b and infinity, with a * a = 1/2 and b * b = 2. They round several times less than
// the usual 1 and 2. A polynomial's value at 0 is its first coefficient, and at infinity its last.
constexpr ShaderPiece kPointsCode = R"glsl(
const float POINT_A = 0.70710678;
const float POINT_B = 1.41421356;

// For points 1 to 4.
float point_of(int i) { return (i < 3 ? POINT_A : POINT_B) * float(2 * (i & 1) - 1); }
bool is_end(int i) { return i == 0 || i == 5; }

// The weight of each coefficient in the value at point i, and which of `size` coefficients have one, from x up to y.
vec4 powers_at(int i) {
  float p = is_end(i) ? 1.0 : point_of(i);
  return vec4(1.0, p, p * p, p * p * p);
}
ivec2 terms_at(int i, const int size) { return ivec2(i == 5 ? size - 1 : 0, i == 0 ? 1 : size); }

// The points at which coefficient n has a weight.
ivec2 points_of(int n, const int size) { return ivec2(int(n > 0), n == size - 1 ? 6 : 5); }

// 1 over the product of a point's distances to the others. The filter's transform carries it.
float scale_at(int i) { return is_end(i) ? 1.0 : i < 3 ? -2.0 / 3.0 : 1.0 / 6.0; }
)glsl";

// The coordinates of a tile or a piece, from its number.
constexpr ShaderPiece kUnravelCode = R"glsl(
ivec4 unravel(int number, ivec3 size) {
  ivec3 above = ivec3(ROW_QUOTIENT(number, size.z), ROW_QUOTIENT(number, size.y * size.z),
                      ROW_QUOTIENT(number, size.x * size.y * size.z));
  return ivec4(ivec3(above.y, above.x, number) - ivec3(above.z, above.y, above.x) * size, above.z);
}
)glsl";

// Each gives, for one point of the height, the lines of a tile that count and their weights; and the width's transform.
constexpr ShaderPiece kInputTransform = R"glsl(
struct Lines { int first; int step; int count; vec4 weights; };

Lines lines_at(int i) {
  float p = point_of(i);
  float other = i < 3 ? 2.0 : 0.5;
  vec4 weights = select(bvec4(is_end(i)), vec4(1.0, -2.5, 1.0, 0.0), vec4(-p * other, -other, p, 1.0));
  return Lines(int(i > 0), 1 + int(is_end(i)), 4 - int(is_end(i)), weights);
}

void transform(vec4 d[6], out vec4 v[6]) {
  vec4 even = d[4] - 2.0 * d[2], odd = POINT_A * (d[3] - 2.0 * d[1]);
  v[0] = d[0] - 2.5 * d[2] + d[4];
  v[1] = even + odd;
  v[2] = even - odd;
  even = d[4] - 0.5 * d[2];
  odd = POINT_B * (d[3] - 0.5 * d[1]);
  v[3] = even + odd;
  v[4] = even - odd;
  v[5] = d[1] - 2.5 * d[3] + d[5];
})glsl";

constexpr ShaderPiece kValuesTransform = R"glsl(
struct Lines { int first; int step; int count; vec4 weights; };

Lines lines_at(int i) {
  ivec2 terms = terms_at(i, 4);
  return Lines(terms.x, 1, terms.y - terms.x, powers_at(i));
}

void transform(vec4 d[4], out vec4 v[6]) {
  vec4 even = d[0] + 0.5 * d[2], odd = POINT_A * (d[1] + 0.5 * d[3]);
  v[0] = d[0];
  v[1] = even + odd;
  v[2] = even - odd;
  even = d[0] + 2.0 * d[2];
  odd = POINT_B * (d[1] + 2.0 * d[3]);
  v[3] = even + odd;
  v[4] = even - odd;
  v[5] = d[3];
})glsl";

// A block is the six points of the width, or those from `first` on, for one point of the height.
constexpr ShaderPiece kStorePoints = R"glsl(
void store_points(vec4 v[6], int first) {
  Block block;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { block[n] = select(bvec4(BLOCK > 4 || first == 0), v[n], v[min(n + 4, 5)]); }
  store(block);
}
)glsl";

constexpr ShaderPiece kTileMain = R"glsl(
void main() {
  ivec3 at = block_origin();
  int point = ROW_QUOTIENT(at.x, $tile_count);
  ivec4 tile = unravel(at.x - point * $tile_count, $tiles);
  int texels = (x_shape.z + 3) >> 2;
  int piece = ROW_QUOTIENT(at.z, texels);
  int texel = at.z - piece * texels;
  ivec3 corner = tile.xyz * ivec3(1, 4, 4) + unravel(piece, $pieces).xyz * ivec3(1, 3, 3) - $pad;

  Lines lines = lines_at(point);
  int top = corner.y + lines.first;
  // The loop leaves out lines in the padding. A step is 1 or 2, so a shift divides by it.
  int shift = lines.step - 1;
  int last = uint(corner.x) < uint($size.x) ? min(lines.count, ($size.y - top + shift) >> shift) : 0;
  vec4 d[$side];
#pragma unroll
  for (int q = 0; q < $side; ++q) { d[q] = vec4(0); }
  for (int i = max(shift - top, 0) >> shift; i < last; ++i) {
    int line = (tile.w * $size.x + corner.x) * $size.y + top + i * lines.step;
#pragma unroll
    for (int q = 0; q < $side; ++q) {
      d[q] += lane(lines.weights, i) * x_texel(x_row(line, corner.z - $phase, q + $phase), texel);
    }
  }
#pragma unroll
  for (int q = 0; q < $side; ++q) {
    d[q] = select(lanes_below(uint(corner.z + q) < uint($size.z) ? x_shape.z - 4 * texel : 0), d[q], vec4(0));
  }
  vec4 v[6];
  transform(d, v);
  store_points(v, at.y);
})glsl";

// Pieces lie along the inner axis: the filter's rows, or backward its columns.
constexpr ShaderPiece kFilterMain = R"glsl(
void main() {
  ivec3 at = block_origin();
  int point = ROW_QUOTIENT(at.x, $rows);
  int row = at.x - point * $rows;
  int texel = at.z;
  int texels = (w_shape[$backward ? 2 : 1] + 3) >> 2;
  int piece = ROW_QUOTIENT($backward ? texel : row >> 2, texels);
  if ($backward) texel -= piece * texels; else row -= 4 * piece * texels;
  ivec3 corner = unravel(piece, $pieces).xyz * ivec3(1, 3, 3);

  vec4 d[4] = vec4[4](vec4(0), vec4(0), vec4(0), vec4(0));
  ivec2 terms = terms_at(point, 3);
  for (int i = terms.x; i < min(terms.y, $window.y - corner.y) && row < w_shape.y; ++i) {
    int first = (corner.x * $window.y + corner.y + i) * $window.z;
#pragma unroll
    for (int q = 0; q < 3; ++q) {
      int tap = first + min(corner.z + q, $window.z - 1);
      d[q] += lane(powers_at(point), i) * w_texel($backward ? w_shape.x - 1 - tap : tap, row, texel);
    }
  }
#pragma unroll
  for (int q = 0; q < 3; ++q) {
    d[q] = select(lanes_below(corner.z + q < $window.z ? w_shape.z - 4 * texel : 0), d[q] * scale_at(point), vec4(0));
  }
  vec4 v[6];
  transform(d, v);
  v[5] = d[2];
#pragma unroll
  for (int n = 0; n < 6; ++n) { v[n] *= scale_at(n); }
  store_points(v, at.y);
})glsl";

constexpr ShaderPiece kOutputMain = R"glsl(
vec4 direct_sum(ivec4 place, int texel) {
  int texels = (x_shape.z + 3) >> 2;
  vec4 sum = vec4(0);
  for (int number = 0; number < w_shape.x * texels; ++number) {
    int tap = quotient(number, texels);
    int k = number - tap * texels;
    ivec3 cell = place.xyz + unravel(tap, $window).xyz - $pad;
    bool inside = all(lessThan(uvec3(cell), uvec3($source_size)));
    cell *= int(inside);
    vec4 v = x_texel((place.w * $source_size.x + cell.x) * $source_size.y + cell.y, cell.z, k);
    bvec4 counts = lanes_below(inside ? x_shape.z - 4 * k : 0);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ($backward) {
        vec4 terms = select(counts, v * w_texel(w_row(w_shape.x - 1 - tap, 4 * texel, i), k), vec4(0));
        sum[i] += terms.x + terms.y + terms.z + terms.w;
      } else {
        sum += select(bvec4(counts[i]), v[i] * w_texel(w_row(tap, 4 * k, i), texel), vec4(0));
      }
    }
  }
  return sum;
}

void main() {
  ivec3 at = block_origin();
  ivec4 place = unravel(at.x, ivec3($target_size.xy, 1)) + ivec4(0, 0, at.y, 0);
  int tile = ((place.w * $tiles.x + place.x) * $tiles.y + (place.y >> 2)) * $tiles.z + (at.y >> 2);
  vec4 m[6 * $block_tiles];
#pragma unroll
  for (int q = 0; q < 6; ++q) { m[q] = m[6 * ($block_tiles - 1) + q] = vec4(0); }
  ivec2 points = points_of(place.y & 3, 4);
  for (int i = points.x; i < points.y; ++i) {
    float weight = lane(powers_at(i), place.y & 3);
#pragma unroll
    for (int t = 0; t < $block_tiles; ++t) {
#pragma unroll
      for (int q = 0; q < 6; ++q) { m[6 * t + q] += weight * m_texel(6 * i + q, min(tile + t, m_shape.y - 1), at.z); }
    }
  }
  Block block;
  ivec4 largest = ivec4(0);
#pragma unroll
  for (int t = 0; t < $block_tiles; ++t) {
    vec4 even_a = m[6 * t + 1] + m[6 * t + 2], odd_a = POINT_A * (m[6 * t + 1] - m[6 * t + 2]);
    vec4 even_b = m[6 * t + 3] + m[6 * t + 4], odd_b = POINT_B * (m[6 * t + 3] - m[6 * t + 4]);
    block[4 * t] = m[6 * t] + even_a + even_b;
    block[4 * t + 1] = odd_a + odd_b;
    block[4 * t + 2] = 0.5 * even_a + 2.0 * even_b;
    block[4 * t + 3] = 0.5 * odd_a + 2.0 * odd_b + m[6 * t + 5];
#pragma unroll
    for (int n = 0; n < 4; ++n) { largest = max(largest, floatBitsToInt(block[4 * t + n]) & 0x7fffffff); }
  }
  largest = select(lanes_below(output_shape.z - 4 * at.z), largest, ivec4(0));
  int repairs = any(greaterThanEqual(largest, ivec4(0x7f800000))) ? BLOCK : 0;
  for (int i = 0; i < repairs; ++i) {
    vec4 sum = direct_sum(place + ivec4(0, 0, i, 0), at.z);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { block[n] = select(bvec4(i == n), sum, block[n]); }
  }
  store(block);
})glsl";

constexpr ShaderPiece kDerFilterMain = R"glsl(
void main() {
  ivec3 at = block_origin();
  ivec3 tap = unravel(at.x, $window).xyz;
  ivec2 piece = ivec2(quotient(tap.y, 3), quotient(tap.z, 3));
  ivec2 term = tap.yz - 3 * piece;
  int row = ((tap.x * $pieces.y + piece.x) * $pieces.z + piece.y) * (output_shape.y + 3 & ~3) + at.y;
  ivec2 down = points_of(term.x, 3), across = points_of(term.y, 3);
  Block sums = filled_block(vec4(0));
  for (int i = down.x; i < down.y; ++i) {
    for (int j = across.x; j < across.y; ++j) {
      float weight = lane(powers_at(i), term.x) * scale_at(i) * lane(powers_at(j), term.y) * scale_at(j);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) { sums[n] += weight * m_texel(m_row(6 * i + j, row, n), at.z); }
    }
  }
  store(sums);
})glsl";

int window_taps(const WinogradInfo& info) { return info.window[0] * info.window[1] * info.window[2]; }

Shape filter_view(const WinogradInfo& info) {
  const int source = info.source_shape[-1];
  const int target = info.target_shape[-1];
  return {window_taps(info), info.is_backward ? target : source, info.is_backward ? source : target};
}

/// Completes the transform of the tiles of `x`.
ProgramSpec tile_spec(ProgramSpec spec, const WinogradInfo& info, const Tuning& tuning, bool is_dy) {
  const Extent3 pieces = is_dy ? Extent3{1} : info.pieces;
  const Extent3 pad = is_dy ? Extent3{0} : info.pad;
  const bool has_phase = tuning.fours && pieces[2] == 1;
  spec.inputs = {
      {"x", as_lines(is_dy ? info.target_shape : info.source_shape), has_phase ? Access::fours : Access::as_output}};
  spec.output = {.shape = {6 * info.tile_count(), 6, is_dy ? info.target_shape[-1] : info.inner()},
                 .block = std::min(tuning.windows.block, 6),
                 .full_precision = true};
  spec.constants = {{"side", is_dy ? 4 : 6}, {"phase", has_phase ? -pad[2] & 3 : 0}};
  spec.uniforms = {{"tile_count", info.tile_count()},
                   {"tiles", info.tiles},
                   {"pieces", pieces},
                   {"pad", pad},
                   {"size", is_dy ? info.target_size : info.source_size}};
  spec.iterations = 4;
  spec.pieces = {kPointsCode, kUnravelCode, is_dy ? kValuesTransform : kInputTransform, kStorePoints, kTileMain};
  spec.stage = tuning.windows.stage;
  return spec;
}

ProgramSpec filter_spec(const WinogradInfo& info, const Tuning& tuning) {
  const int rows = info.is_backward ? info.target_shape[-1] : info.inner();
  return {.name = "WinogradFilterProgram",
          .inputs = {{"w", filter_view(info)}},
          .output = {.shape = {6 * rows, 6, info.is_backward ? info.inner() : info.target_shape[-1]},
                     .block = std::min(tuning.windows.block, 6),
                     .full_precision = true},
          .constants = {{"backward", info.is_backward}},
          .uniforms = {{"rows", rows}, {"window", info.window}, {"pieces", info.pieces}},
          .iterations = 3,
          .pieces = {kPointsCode, kUnravelCode, kValuesTransform, kStorePoints, kFilterMain},
          .stage = tuning.windows.stage};
}

}  // namespace

WinogradInfo::WinogradInfo(const Conv3DInfo& conv, Direction direction)
    : is_backward{direction == Direction::backward},
      source_shape{is_backward ? conv.out_shape : conv.in_shape},
      target_shape{is_backward ? conv.in_shape : conv.out_shape},
      source_size{is_backward ? conv.out_size : conv.in_size},
      target_size{is_backward ? conv.in_size : conv.out_size},
      window{conv.filter_size},
      pad{conv.pad_before},
      pieces{window[0], ceil_div(window[1], 3), ceil_div(window[2], 3)},
      tiles{target_size[0], ceil_div(target_size[1], 4), ceil_div(target_size[2], 4)} {
  for (int axis = 0; axis < 3 && is_backward; ++axis) pad[axis] = window[axis] - 1 - pad[axis];
}

bool WinogradInfo::pays(const Conv3DInfo& conv, Direction direction) {
  if (!is_all(conv.strides, 1) || !is_all(conv.dilations, 1)) return false;
  const WinogradInfo info{conv, direction};
  const double source = texels_for(info.source_shape[-1]);
  const double target = texels_for(info.target_shape[-1]);
  const double inner = source * info.piece_count();
  const double tiles = info.tile_count();
  if (8 * (taps_of(conv) * source + 1) + 6 > kLoopBudget) return false;
  if (4 * (48 * tiles * (inner + target) + 144 * inner * target) > kMaxTransformedValues) return false;
  // In products of a texel and a tile, as measured on llvmpipe: the products, the transforms, and three more draws.
  const double cost = tiles * (36 * inner * target + 105 * inner + 160 * target) + 350 * inner * target + 125'000;
  const double pixels = static_cast<double>(info.target_shape.elements()) / info.target_shape[-1];
  return cost < pixels * taps_of(conv) * source * target;
}

int WinogradInfo::inner() const { return piece_count() * texels_for(source_shape[-1]) * 4; }

MatMulInfo WinogradInfo::product() const {
  return {.batch = 36,
          .rows = tile_count(),
          .inner = inner(),
          .columns = target_shape[-1],
          .transpose_b = is_backward,
          .interleaved = 6};
}

MatMulInfo WinogradInfo::filter_product() const {
  return {.batch = 36,
          .rows = inner(),
          .inner = tile_count(),
          .columns = target_shape[-1],
          .transpose_a = true,
          .interleaved = 6};
}

WinogradInputProgram::WinogradInputProgram(const WinogradInfo& info, const Tuning& tuning)
    : GPGPUProgram{tile_spec({.name = "WinogradInputProgram"}, info, tuning, false)} {}

WinogradDyProgram::WinogradDyProgram(const WinogradInfo& info, const Tuning& tuning)
    : GPGPUProgram{tile_spec({.name = "WinogradDyProgram"}, info, tuning, true)} {}

WinogradFilterProgram::WinogradFilterProgram(const WinogradInfo& info, const Tuning& tuning)
    : GPGPUProgram{filter_spec(info, tuning)} {}

WinogradOutputProgram::WinogradOutputProgram(const WinogradInfo& info, const Tuning& tuning)
    : GPGPUProgram{
          {.name = "WinogradOutputProgram",
           .inputs = {{"m", Shape{36, info.tile_count(), info.target_shape[-1]}},
                      {"x", as_lines(info.source_shape)},
                      {"w", filter_view(info)}},
           .output = {.shape = as_lines(info.target_shape), .block = tuning.windows.block},
           .constants = {{"backward", info.is_backward}, {"block_tiles", tuning.windows.block / 4}},
           .uniforms = {{"tiles", info.tiles},
                        {"source_size", info.source_size},
                        {"target_size", info.target_size},
                        {"window", info.window},
                        {"pad", info.pad}},
           .iterations = 6 + tuning.windows.block * (window_taps(info) * texels_for(info.source_shape[-1]) + 1),
           .pieces = {kPointsCode, kUnravelCode, kOutputMain},
           .stage = tuning.windows.stage}} {}

WinogradDerFilterProgram::WinogradDerFilterProgram(const WinogradInfo& info, const Tuning& tuning)
    : GPGPUProgram{{.name = "WinogradDerFilterProgram",
                    .inputs = {{"m", Shape{36, info.inner(), info.target_shape[-1]}, Access::fours}},
                    .output = {.shape = filter_view(info), .block = 4, .full_precision = true},
                    .uniforms = {{"window", info.window}, {"pieces", info.pieces}},
                    .iterations = 30,
                    .pieces = {kPointsCode, kUnravelCode, kDerFilterMain},
                    .stage = tuning.windows.stage}} {}

}  // namespace fragflow
