#include "programs/matmul.h"

#include <algorithm>

#include "base/shapes.h"
#include "programs/contraction.h"

namespace fragflow {
namespace {

/// Below this many weights, a block's unused rows cost less than the further shader that would save them.
constexpr std::int64_t kWeightsWorthASmallerBlock = 65'536;

/// Shorter sums do not repay the exchange at their end.
constexpr int kMinPairedInner = 16;

// Row `first + n` of a matrix, for each way of storing the batch. As one matrix, `a` has one shader for more layouts.
constexpr ShaderPiece kJoinedRows = R"glsl(
#define A_ROW(batch, first, n) a_row(batch * output_shape.y + first, n)
#define B_ROW(batch, first, n) b_row(batch, first, n)
)glsl";
constexpr ShaderPiece kStackedRows = R"glsl(
#define A_ROW(batch, first, n) a_row(batch, first, n)
#define B_ROW(batch, first, n) b_row(batch, first, n)
#define ANY_ROW(row_of, batch, i) row_of(batch, i)
)glsl";
constexpr ShaderPiece kInterleavedRows = R"glsl(
ivec2 turn_of(int batch) {
  int group = ROW_QUOTIENT(batch, $interleaved);
  return ivec2(group, batch - group * $interleaved);
}
#define A_ROW(batch, first, n) a_row(turn_of(batch).x, fetchable(first + n, a_shape.y), turn_of(batch).y)
#define B_ROW(batch, first, n) b_row(turn_of(batch).x, fetchable(first + n, b_shape.y), turn_of(batch).y)
#define ANY_ROW(row_of, batch, i) row_of(turn_of(batch).x, i, turn_of(batch).y)
)glsl";

// Each way of storing a gives `cells`: for each row of the block, the inner axis from 4k on. `add_tail` adds what is
// left of that axis after its whole texels.
constexpr ShaderPiece kRowsOfA = R"glsl(
Row rows[BLOCK];

void find_rows(int batch, int first) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { rows[n] = A_ROW(batch, first, n); }
}

void load_cells(int k, out Block cells) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { cells[n] = a_texel(rows[n], k); }
}

void add_tail(int batch, int texel, int part, int side) {
  if ($tail > 0 && part + side == 0) add_inner(batch, $whole_texels, texel, $tail);
})glsl";

// The inner axis of a weight's gradient is the batch, so whatever its tail's length is, one shader takes it.
constexpr ShaderPiece kColumnsOfA = R"glsl(
ivec2 corner;

void find_rows(int batch, int first) { corner = ivec2(batch, first); }

void load_column(Row row, out Value column[BLOCK]) {
  Texel low = a_texel(row, corner.y >> 2);
  Texel high = a_texel(row, min(corner.y + 4, output_shape.y - 1) >> 2);
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    column[n] = BLOCK < 4 ? lane(low, (corner.y + n) & 3) : n < 4 ? low[n & 3] : high[n & 3];
  }
}

void load_cells(int k, out Block cells) {
  Value column[BLOCK];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    load_column(A_ROW(corner.x, 4 * k, i), column);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { cells[n][i] = column[n]; }
  }
}

Texel row_of_b(int batch, int i, int texel) {
  if (!$transpose_b) return b_texel(ANY_ROW(b_row, batch, i), texel);
  Tile t = tile_of_b(batch, i >> 2, texel);
  return Texel(lane(t.a, i & 3), lane(t.b, i & 3), lane(t.c, i & 3), lane(t.d, i & 3));
}

void add_tail(int batch, int texel, int part, int own_side) {
  Value column[BLOCK];
  for (int i = 4 * $whole_texels + own_side; i < a_shape.y && part == 0; i += SHARERS) {
    load_column(ANY_ROW(a_row, corner.x, i), column);
#pragma unroll
    for (int side = 0; side < $sides; ++side) {
      Texel row = row_of_b(batch, i, texel + side);
#pragma unroll
      for (int n = 0; n < BLOCK; ++n) { sums[side * BLOCK + n] += column[n] * row; }
    }
  }
})glsl";

constexpr ShaderPiece kMatMulCode = R"glsl(
void find_rows(int batch, int first);
void load_cells(int k, out Block cells);
void add_tail(int batch, int texel, int part, int side);

// The four texels of b, as it is stored, for the inner axis from 4k on and one texel of the output.
Tile tile_of_b(int batch, int k, int texel) {
  int first = 4 * ($transpose_b ? texel : k);
  int t = $transpose_b ? k : texel;
  return Tile(b_texel(B_ROW(batch, first, 0), t), b_texel(B_ROW(batch, first, 1), t),
              b_texel(B_ROW(batch, first, 2), t), b_texel(B_ROW(batch, first, 3), t));
}

void add_inner(int batch, int k, int texel, const int lanes) {
  Block cells;
  load_cells(k, cells);
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
    Tile tile = tile_of_b(batch, k, texel + side);
    if ($transpose_b) tile = transposed(tile);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { ADD_PRODUCT(sums[side * BLOCK + n], cells[n], tile, lanes, xy); }
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { ADD_PRODUCT(sums[side * BLOCK + n], cells[n], tile, lanes, zw); }
  }
}

void main() {
  ivec3 at = block_origin();
  int part = ROW_QUOTIENT(at.x, $batch);
  ivec2 batch = (at.x - part * $batch) * $batch_steps;
  int side = side_of(at.z);
  find_rows(batch.x, at.y);
  clear_sums();
  int last = min((part + 1) * $texels_per_part, $whole_texels);
  for (int k = part * $texels_per_part + side; k < last; k += SHARERS) add_inner(batch.y, k, at.z - side, 4);
  add_tail(batch.y, at.z - side, part, side);
  store_sums(at.z);
})glsl";

/// Adds the two inputs, and the code that finds their rows.
void add_factors(ProgramSpec& spec, const MatMulInfo& product) {
  const auto [batch, rows, inner, columns, shares_a, shares_b, transpose_a, transpose_b, dtype, interleaved] = product;
  const Shape a = transpose_a ? Shape{shares_a ? 1 : batch, inner, rows} : Shape{shares_a ? 1 : batch, rows, inner};
  const Shape b =
      transpose_b ? Shape{shares_b ? 1 : batch, columns, inner} : Shape{shares_b ? 1 : batch, inner, columns};
  if (interleaved > 0) {
    spec.inputs = {{"a", Shape{a[0] / interleaved, a[1], interleaved, a[2]}},
                   {"b", Shape{b[0] / interleaved, b[1], interleaved, b[2]}}};
    spec.constants.push_back({"interleaved", interleaved});
    spec.pieces = {kInterleavedRows};
  } else if (transpose_a) {
    spec.inputs = {{"a", a, Access::fours}, {"b", b, Access::fours}};
    spec.pieces = {kStackedRows};
  } else {
    // The one matrix on the right is most often a weight.
    const bool starts_in_fours = spec.output.block >= 4 && (batch == 1 || rows % 4 == 0);
    spec.inputs = {{"a", Shape{a[0] * rows, inner}, starts_in_fours ? Access::fours : Access::as_output},
                   {"b", b, batch == 1 && b[2] > 1 ? Access::tiles : Access::fours}};
    spec.pieces = {kJoinedRows};
  }
}

ProgramSpec matmul_spec(const MatMulInfo& product, const Tuning& tuning) {
  const auto [batch, rows, inner, columns, shares_a, shares_b, transpose_a, transpose_b, dtype, interleaved] = product;
  const bool is_small = std::int64_t{inner} * columns < kWeightsWorthASmallerBlock && batch == 1;
  int block = is_small ? tuning.products.block : block_for(tuning.products, rows);
  if (transpose_b) block = std::min(block, tuning.heavy_block);
  const std::int64_t fragments = std::int64_t{batch} * ceil_div(rows, block) * texels_for(columns);
  const Split split = split_long_sum(tuning, fragments, inner / 4, std::int64_t{batch} * rows * columns,
                                     std::int64_t{batch} * inner * std::max(rows, columns));
  const Sides sides{tuning, columns,
                    dtype == DType::float32 && block >= 4 && (transpose_a || inner >= kMinPairedInner)};
  ProgramSpec spec{.name = "MatMulPackedProgram",
                   .output = {.shape = {checked_length("the number of partial sums", std::int64_t{split.parts} * batch),
                                        rows, columns},
                              .dtype = dtype,
                              .block = block,
                              .full_precision = split.parts > 1},
                   .constants = {{"transpose_b", transpose_b}},
                   .uniforms = {{"batch", batch},
                                {"batch_steps", {shares_a ? 0 : 1, shares_b ? 0 : 1}},
                                {"whole_texels", inner / 4},
                                {"texels_per_part", split.steps_per_part}},
                   .iterations = ceil_div(split.steps_per_part, sides.sharers()) + 3,
                   .unrolled = 4};
  add_factors(spec, product);
  spec.pieces.insert(spec.pieces.end(), {kTileCode, kMatMulCode, transpose_a ? kColumnsOfA : kRowsOfA});
  if (!transpose_a) spec.constants.push_back({"tail", inner % 4});
  return sides.complete(std::move(spec));
}

}  // namespace

MatMulPackedProgram::MatMulPackedProgram(const MatMulInfo& product, const Tuning& tuning)
    : GPGPUProgram{matmul_spec(product, tuning)} {}

}  // namespace fragflow
