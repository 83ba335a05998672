#include "programs/layer_norm_gradient.h"

#include "base/shapes.h"
#include "programs/row_statistics.h"

namespace fragflow {

LayerNormFactorsProgram::LayerNormFactorsProgram(const Shape& rows, float epsilon)
    : GPGPUProgram{{.name = "LayerNormFactorsProgram",
                    .inputs = {{"x", rows}, {"dy", rows}, {"scale", Shape{rows[1]}}},
                    .output = {.shape = {rows[0], 4}, .block = 1, .full_precision = true},
                    .uniforms = {{"epsilon", epsilon}},
                    .iterations = std::int64_t{3} * texels_for(rows[1]),
                    .pieces = {statistics_code(RowStatistics::moments), R"glsl(
void main() {
  int i = block_origin().x;
  Row row = x_row(i);
  Row dy = dy_row(i);
  vec2 moments = statistics_of(row);
  vec4 plain = vec4(0), weighted = vec4(0);
  for (int k = 0; 4 * k < x_shape.y; ++k) {
    bvec4 counts = lanes_below(x_shape.y - 4 * k);
    vec4 g = dy_texel(dy, k) * scale_texel(k);
    plain += select(counts, g, vec4(0));
    weighted += select(counts, g * (x_texel(row, k) - moments.x), vec4(0));
  }
  float gain = guarded_rsqrt(moments.y + $epsilon);
  store(vec4(moments.x, gain, vec2(dot(plain, vec4(1)), dot(weighted, vec4(1)) * gain) / float(x_shape.y)));
})glsl"}}} {}

LayerNormBackpropProgram::LayerNormBackpropProgram(const Shape& rows)
    : GPGPUProgram{{.name = "LayerNormBackpropProgram",
                    .inputs = {{"x", rows}, {"dy", rows}, {"scale", Shape{rows[1]}}, {"factors", Shape{rows[0], 4}}},
                    .output = {.shape = rows, .block = 1},
                    .pieces = {R"glsl(
void main() {
  ivec2 at = block_origin();
  vec4 f = factors_texel(at.x, 0);
  store(f.y * (dy_texel(at.x, at.y) * scale_texel(at.y) - f.z - (x_texel(at.x, at.y) - f.x) * f.y * f.w));
})glsl"}}} {}

LayerNormSumsProgram::LayerNormSumsProgram(const Shape& rows, const Split& split)
    : GPGPUProgram{{.name = "LayerNormSumsProgram",
                    .inputs = {{"x", rows}, {"dy", rows}, {"factors", Shape{rows[0], 4}}},
                    .output = {.shape = {split.parts, 2, rows[1]}, .block = 1, .full_precision = true},
                    .uniforms = {{"steps", split.steps_per_part}},
                    .iterations = split.steps_per_part,
                    .pieces = {R"glsl(
void main() {
  ivec3 at = block_origin();
  vec4 sum = vec4(0);
  for (int i = at.x * $steps; i < min((at.x + 1) * $steps, x_shape.x); ++i) {
    vec2 f = factors_texel(i, 0).xy;
    sum += dy_texel(i, at.z) * (at.y == 0 ? (x_texel(i, at.z) - f.x) * f.y : vec4(1));
  }
  store(sum);
})glsl"}}} {}

}  // namespace fragflow
