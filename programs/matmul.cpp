#include "programs/matmul.h"

#include "base/shapes.h"
#include "programs/contraction.h"

namespace fragflow {
namespace {

/// Below this many weights, a block's unused rows cost less than the further shader that would save them.
constexpr std::int64_t kWeightsWorthASmallerBlock = 65'536;

/// Shorter sums do not repay the exchange at their end.
constexpr int kMinPairedInner = 16;

// Each way of storing a gives `cells`: for each row of the block, the inner axis from 4k on. `add_tail` adds what is
// left of that axis after its whole texels.
constexpr ShaderPiece kRowsOfA = R"glsl(
Row rows[BLOCK];

void find_rows(int batch, int first) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { rows[n] = a_row(batch * output_shape.y + min(first + n, output_shape.y - 1)); }
}

void load_cells(int k, out Block cells) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { cells[n] = a_texel(rows[n], k); }
}

void add_tail(int batch, int texel, int part, int side) {
  if ($tail > 0 && part + side == 0) add_inner(batch, $whole_texels, texel, $tail);
})glsl";

// The inner axis of a weight's gradient is the batch, so here the tail's length is no constant.
constexpr ShaderPiece kColumnsOfA = R"glsl(
ivec2 corner;

void find_rows(int batch, int first) { corner = ivec2(batch, first); }

void load_column(int i, out Value column[BLOCK]) {
  Row row = a_row(corner.x, i);
  Texel low = a_texel(row, corner.y >> 2);
  Texel high = a_texel(row, min(corner.y + 4, a_shape.z - 1) >> 2);
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    column[n] = BLOCK < 4 ? lane(low, (corner.y + n) & 3) : n < 4 ? low[n & 3] : high[n & 3];
  }
}

void load_cells(int k, out Block cells) {
  Value column[BLOCK];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    load_column(4 * k + i, column);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { cells[n][i] = column[n]; }
  }
}

Texel row_of_b(int batch, int i, int texel) {
  if (!$transpose_b) return b_texel(batch, i, texel);
  Tile t = tile_of_b(batch, i >> 2, texel);
  return Texel(lane(t.a, i & 3), lane(t.b, i & 3), lane(t.c, i & 3), lane(t.d, i & 3));
}

void add_tail(int batch, int texel, int part, int own_side) {
  Value column[BLOCK];
  for (int i = 4 * $whole_texels + own_side; i < a_shape.y && part == 0; i += $sides) {
    load_column(i, column);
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
  ivec4 r = ($transpose_b ? texel : k) * 4 + ivec4(0, 1, 2, 3);
  if ($transpose_b) r = min(r, b_shape.y - 1);
  int t = $transpose_b ? k : texel;
  return Tile(b_texel(batch, r.x, t), b_texel(batch, r.y, t), b_texel(batch, r.z, t), b_texel(batch, r.w, t));
}

void add_inner(int batch, int k, int texel, const int lanes) {
  Block cells;
  load_cells(k, cells);
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
    Tile tile = tile_of_b(batch, k, texel + side);
    if ($transpose_b) tile = transposed(tile);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) { ADD_PRODUCT(sums[side * BLOCK + n], cells[n], tile, lanes); }
  }
}

void main() {
  ivec3 at = block_origin();
  int part = quotient(at.x, $batch);
  ivec2 batch = (at.x - part * $batch) * $batch_steps;
  int side = side_of(at.z);
  find_rows(batch.x, at.y);
  clear_sums();
  int last = min((part + 1) * $texels_per_part, $whole_texels);
  for (int k = part * $texels_per_part + side; k < last; k += $sides) add_inner(batch.y, k, at.z - side, 4);
  add_tail(batch.y, at.z - side, part, side);
  store(own_sums(at.z));
})glsl";

ProgramSpec matmul_spec(const MatMulInfo& product, const Tuning& tuning) {
  const auto [batch, rows, inner, columns, shares_a, shares_b, transpose_a, transpose_b, dtype] = product;
  const int block =
      std::int64_t{inner} * columns < kWeightsWorthASmallerBlock && batch == 1 ? tuning.block : block_for(tuning, rows);
  const std::int64_t fragments = std::int64_t{batch} * ceil_div(rows, block) * texels_for(columns);
  const Split split = split_long_sum(tuning, fragments, inner / 4, std::int64_t{batch} * rows * columns,
                                     std::int64_t{batch} * inner * std::max(rows, columns));
  const bool is_worth_pairing = dtype == DType::float32 && block >= 4 && (transpose_a || inner >= kMinPairedInner);
  const int a_batch = shares_a ? 1 : batch;
  const int b_batch = shares_b ? 1 : batch;
  ProgramSpec spec{
      .name = "MatMulPackedProgram",
      .inputs = {{"a", transpose_a ? Shape{a_batch, inner, rows} : Shape{a_batch * rows, inner}},
                 {"b", transpose_b ? Shape{b_batch, columns, inner} : Shape{b_batch, inner, columns}}},
      .output = {.shape = {checked_length("the number of partial sums", std::int64_t{split.parts} * batch), rows,
                           columns},
                 .dtype = dtype,
                 .block = block,
                 .full_precision = split.parts > 1},
      .constants = {{"transpose_b", transpose_b}, {"sides", is_worth_pairing ? sides_for(tuning, columns) : 1}},
      .uniforms = {{"batch", batch},
                   {"batch_steps", {shares_a ? 0 : 1, shares_b ? 0 : 1}},
                   {"whole_texels", inner / 4},
                   {"texels_per_part", split.steps_per_part}},
      .iterations = split.steps_per_part + 3,
      .pieces = {kTileCode, kSumsCode, kMatMulCode, transpose_a ? kColumnsOfA : kRowsOfA}};
  if (!transpose_a) spec.constants.push_back({"tail", inner % 4});
  return spec;
}

}  // namespace

MatMulPackedProgram::MatMulPackedProgram(const MatMulInfo& product, const Tuning& tuning)
    : GPGPUProgram{matmul_spec(product, tuning)} {}

}  // namespace fragflow
