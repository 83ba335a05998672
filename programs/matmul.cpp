#include "programs/matmul.h"

#include "base/shapes.h"
#include "programs/contraction.h"

namespace fragflow {
namespace {

/// Below this many weights, a block's unused rows cost less than the further shader that would save them.
constexpr std::int64_t kWeightsWorthASmallerBlock = 65'536;

/// Shorter sums do not repay the exchange at their end.
constexpr int kMinPairedInner = 16;

// Each way of storing a gives `cells`: for each row of the block, the inner axis from 4k on.
constexpr std::string_view kRowsOfA = R"glsl(
Row rows[BLOCK];

void find_rows(int batch, int first) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { rows[n] = a_row(batch * output_shape.y + min(first + n, output_shape.y - 1)); }
}

void load_cells(int k, out Block cells) {
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { cells[n] = a_texel(rows[n], k); }
})glsl";

constexpr std::string_view kColumnsOfA = R"glsl(
ivec2 corner;

void find_rows(int batch, int first) { corner = ivec2(batch, first); }

void load_cells(int k, out Block cells) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    Row row = a_row(corner.x, 4 * k + i);
    Texel low = a_texel(row, corner.y >> 2);
    Texel high = a_texel(row, min(corner.y + 4, a_shape.z - 1) >> 2);
#pragma unroll
    for (int n = 0; n < BLOCK; ++n) {
      cells[n][i] = BLOCK < 4 ? lane(low, (corner.y + n) & 3) : n < 4 ? low[n & 3] : high[n & 3];
    }
  }
})glsl";

constexpr std::string_view kMatMulCode = R"glsl(
void add_inner(int batch, int k, int texel, const int lanes) {
  Block cells;
  load_cells(k, cells);
#pragma unroll
  for (int side = 0; side < $sides; ++side) {
    ivec4 r = ($transpose_b ? texel + side : k) * 4 + ivec4(0, 1, 2, 3);
    if ($transpose_b) r = min(r, b_shape.y - 1);
    int t = $transpose_b ? k : texel + side;
    Tile tile = Tile(b_texel(batch, r.x, t), b_texel(batch, r.y, t), b_texel(batch, r.z, t), b_texel(batch, r.w, t));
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
  if ($tail > 0 && part + side == 0) add_inner(batch.y, $whole_texels, at.z - side, $tail);
  store(own_sums(at.z));
})glsl";

ProgramSpec matmul_spec(const MatMulInfo& product, const Tuning& tuning) {
  const auto [batch, rows, inner, columns, shares_a, shares_b, transpose_a, transpose_b, dtype] = product;
  const int block =
      std::int64_t{inner} * columns < kWeightsWorthASmallerBlock && batch == 1 ? tuning.block : block_for(tuning, rows);
  const std::int64_t fragments = std::int64_t{batch} * ceil_div(rows, block) * texels_for(columns);
  const Split split = split_long_sum(tuning, fragments, inner / 4, std::int64_t{batch} * rows * columns,
                                     std::int64_t{batch} * inner * std::max(rows, columns));
  const bool is_worth_pairing = dtype == DType::float32 && block >= 4 && inner >= kMinPairedInner;
  const int a_batch = shares_a ? 1 : batch;
  const int b_batch = shares_b ? 1 : batch;
  return {
      .name = "MatMulPackedProgram",
      .inputs = {{"a", transpose_a ? Shape{a_batch, inner, rows} : Shape{a_batch * rows, inner}},
                 {"b", transpose_b ? Shape{b_batch, columns, inner} : Shape{b_batch, inner, columns}}},
      .output = {.shape = {checked_length("the number of partial sums", std::int64_t{split.parts} * batch), rows,
                           columns},
                 .dtype = dtype,
                 .block = block,
                 .full_precision = split.parts > 1},
      .constants = {{"transpose_b", transpose_b},
                    {"tail", inner % 4},
                    {"sides", is_worth_pairing ? sides_for(tuning, columns) : 1}},
      .uniforms = {{"batch", batch},
                   {"batch_steps", {shares_a ? 0 : 1, shares_b ? 0 : 1}},
                   {"whole_texels", inner / 4},
                   {"texels_per_part", split.steps_per_part}},
      .iterations = split.steps_per_part,
      .user_code =
          std::string{kTileCode}.append(kSumsCode).append(transpose_a ? kColumnsOfA : kRowsOfA).append(kMatMulCode)};
}

}  // namespace

MatMulPackedProgram::MatMulPackedProgram(const MatMulInfo& product, const Tuning& tuning)
    : GPGPUProgram{matmul_spec(product, tuning)} {}

}  // namespace fragflow
