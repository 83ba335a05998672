#include "programs/row_statistics.h"

#include <algorithm>
#include <array>

#include "base/shapes.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kExponentials = R"glsl(
vec4 exp4(vec4 v) { return vec4(guarded_exp(v.x), guarded_exp(v.y), guarded_exp(v.z), guarded_exp(v.w)); }

// The maximum may miss a NaN, but the sum does not.
vec2 statistics_of(Row row) {
  vec4 tops = vec4(-INFINITY), sums = vec4(0);
  for (int k = 0; 4 * k < x_shape.y; ++k) {
    tops = select(lanes_below(x_shape.y - 4 * k), max(tops, x_texel(row, k)), tops);
  }
  float top = max(max(tops.x, tops.y), max(tops.z, tops.w));
  for (int k = 0; 4 * k < x_shape.y; ++k) {
    sums += select(lanes_below(x_shape.y - 4 * k), exp4(x_texel(row, k) - top), vec4(0));
  }
  return vec2(top, (sums.x + sums.y) + (sums.z + sums.w));
}
)glsl";

constexpr ShaderPiece kMoments = R"glsl(
vec2 statistics_of(Row row) {
  vec4 sums = vec4(0), squares = vec4(0);
  for (int k = 0; 4 * k < x_shape.y; ++k) sums += select(lanes_below(x_shape.y - 4 * k), x_texel(row, k), vec4(0));
  float mean = ((sums.x + sums.y) + (sums.z + sums.w)) / float(x_shape.y);
  for (int k = 0; 4 * k < x_shape.y; ++k) {
    vec4 offset = select(lanes_below(x_shape.y - 4 * k), x_texel(row, k) - mean, vec4(0));
    squares += offset * offset;
  }
  return vec2(mean, ((squares.x + squares.y) + (squares.z + squares.w)) / float(x_shape.y));
}
)glsl";

// In the order of `RowNorm`. The maximum and the sum are kept apart, as maximum + log(sum) would round the sum away
// for large logits.
constexpr std::array<ShaderPiece, 3> kNorms{
    "float norm(float x, vec2 s) { return guarded_exp(x - s.x) / s.y; }\n",
    "float norm(float x, vec2 s) { return opaque_copy(x - s.x, 0) - guarded_log(s.y); }\n",
    "float norm(float x, vec2 s) { return (x - s.x) * guarded_rsqrt(s.y + $epsilon); }\n"};

constexpr ShaderPiece kOwnStatistics = "#define STATISTICS(row) statistics_of(x_row(row, 0))\n";
constexpr ShaderPiece kStoredStatistics = "#define STATISTICS(row) statistics_texel(statistics_row(row, 0), 0).xy\n";

constexpr ShaderPiece kNormMain = R"glsl(
void main() {
  ivec2 at = block_origin();
  Block block;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    vec2 s = STATISTICS(at.x + n);
    vec4 x = x_texel(x_row(at.x, n), at.y);
    block[n] = vec4(norm(x.x, s), norm(x.y, s), norm(x.z, s), norm(x.w, s));
  }
  store(block);
})glsl";

ProgramSpec row_norm_spec(RowNorm norm, const Shape& rows, int block, float epsilon) {
  constexpr std::array kNames{"SoftmaxProgram", "LogSoftmaxProgram", "LayerNormProgram"};
  const auto index = static_cast<std::size_t>(norm);
  ProgramSpec spec{.name = kNames[index],
                   .inputs = {{"x", rows, block >= 4 ? Access::fours : Access::as_output}},
                   .output = {.shape = rows, .block = std::max(block, 1)},
                   .pieces = {kNorms[index], block == 0 ? kOwnStatistics : kStoredStatistics, kNormMain}};
  if (norm == RowNorm::standardized) spec.uniforms = {{"epsilon", epsilon}};
  if (block > 0) {
    spec.inputs.emplace_back("statistics", Shape{rows[0], 2});
  } else {
    spec.pieces.insert(spec.pieces.begin(), statistics_code(statistics_for(norm)));
    spec.iterations = std::int64_t{2} * texels_for(rows[1]);
  }
  return spec;
}

}  // namespace

ShaderPiece statistics_code(RowStatistics kind) { return kind == RowStatistics::moments ? kMoments : kExponentials; }

RowStatisticsProgram::RowStatisticsProgram(RowStatistics kind, const Shape& rows)
    : GPGPUProgram{
          {.name = "RowStatisticsProgram",
           .inputs = {{"x", rows}},
           .output = {.shape = {rows[0], 2}, .block = 1, .full_precision = true},
           .iterations = std::int64_t{2} * texels_for(rows[1]),
           .pieces = {statistics_code(kind), "void main() { store(statistics_of(x_row(block_origin().x)).xyxy); }"}}} {}

RowNormProgram::RowNormProgram(RowNorm norm, const Shape& rows, int block, float epsilon)
    : GPGPUProgram{row_norm_spec(norm, rows, block, epsilon)} {}

RowStatistics statistics_for(RowNorm norm) {
  return norm == RowNorm::standardized ? RowStatistics::moments : RowStatistics::exponentials;
}

}  // namespace fragflow
