#include "programs/random.h"

#include <utility>

#include "programs/lanes.h"

namespace fragflow {
namespace {

// 4.6% of normal values lie past two deviations, so this many draws all do once in 5e10.
constexpr int kTruncatedNormalDraws = 8;

constexpr ShaderPiece kThreefry = R"glsl(
    uvec4 mix_words(uvec4 x, uvec2 turn) {
      x.xz += x.yw;
      x.yw = ((x.yw << turn) | (x.yw >> (32u - turn))) ^ x.xz;
      return x.xwzy;
    }
    uvec4 even_rounds(uvec4 x) {
      return mix_words(mix_words(mix_words(mix_words(x, uvec2(10, 26)), uvec2(11, 21)), uvec2(13, 27)), uvec2(23, 5));
    }
    uvec4 odd_rounds(uvec4 x) {
      return mix_words(mix_words(mix_words(mix_words(x, uvec2(6, 20)), uvec2(17, 11)), uvec2(25, 10)), uvec2(18, 20));
    }
    // Each `attempt` gives the same texel new bits.
    uvec4 random_bits(int counter, int attempt) {
      uvec2 key = uvec2($seed);
      uint parity = 0x1BD11BDAu ^ key.x ^ key.y;
      uvec4 x = uvec4(counter, attempt, 0, 0) + uvec4(key, 0, 0);
      x = even_rounds(x) + uvec4(key.y, 0, 0, parity + 1u);
      x = odd_rounds(x) + uvec4(0, 0, parity, key.x + 2u);
      x = even_rounds(x) + uvec4(0, parity, key.x, key.y + 3u);
      x = odd_rounds(x) + uvec4(parity, key, 4);
      return even_rounds(x) + uvec4(key, 0, 5);
    }
    vec4 unit_floats(uvec4 bits) { return vec4(ivec4(bits >> 8)) * (1.0 / 16777216.0); }
)glsl";

constexpr ShaderPiece kStoreRandomTexel = R"glsl(
    void main() {
      ivec2 at = block_origin();
      store(random_texel(at.x * (output_shape[1] >> 2) + at.y));
    }
)glsl";

// Completes a spec whose one piece defines `random_texel(counter)`.
ProgramSpec drawing_from(const RandomStream& stream, ProgramSpec spec) {
  // A texel takes one counter, so a row that ends within a texel would make values depend on the shape.
  const Shape rows = as_rows(stream.shape);
  spec.output.shape = rows[1] % 4 == 0 ? rows : Shape{1, rows[0] * rows[1]};
  spec.output.block = 1;
  spec.uniforms.push_back({"seed", {static_cast<int>(stream.seed), static_cast<int>(stream.seed >> 32)}});
  spec.pieces = {kThreefry, spec.pieces[0], kStoreRandomTexel};
  return spec;
}

}  // namespace

// Half precision could round a value up to `high`.
UniformFloatProgram::UniformFloatProgram(const RandomStream& stream, float low, float high, float highest)
    : GPGPUProgram{drawing_from(stream, {.name = "UniformFloatProgram",
                                         .output = {.full_precision = true},
                                         .uniforms = {{"low", low}, {"high", high}, {"highest", highest}},
                                         .pieces = {R"glsl(
    vec4 random_texel(int counter) {
      vec4 u = unit_floats(random_bits(counter, 0));
      return clamp((1.0 - u) * $low + u * $high, $low, $highest);
    })glsl"}})} {}

UniformIntProgram::UniformIntProgram(const RandomStream& stream, int low, std::uint32_t count)
    : GPGPUProgram{drawing_from(stream, {.name = "UniformIntProgram",
                                         .output = {.dtype = DType::int32},
                                         .uniforms = {{"low", low}, {"count", static_cast<int>(count)}},
                                         .pieces = {R"glsl(
    uvec4 product_high_word(uvec4 a, uint b) {
      uvec4 middle = (a >> 16) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16);
      uvec4 crossed = (a & 0xffffu) * (b >> 16) + (middle & 0xffffu);
      return (a >> 16) * (b >> 16) + (middle >> 16) + (crossed >> 16);
    }
    // The count times a fraction of 64 bits: with 32, a large count would favour some values.
    ivec4 random_texel(int counter) {
      uint count = uint($count);
      uvec4 upper = random_bits(counter, 0);
      uvec4 rest = product_high_word(random_bits(counter, 1), count);
      uvec4 carry = uvec4(lessThan(upper * count + rest, rest));
      return $low + ivec4(product_high_word(upper, count) + carry);
    })glsl"}})} {}

NormalProgram::NormalProgram(const RandomStream& stream, float mean, float stddev, bool truncated)
    : GPGPUProgram{drawing_from(stream, {.name = "NormalProgram",
                                         .constants = {{"truncated", truncated}, {"draws", kTruncatedNormalDraws}},
                                         .uniforms = {{"mean", mean}, {"stddev", stddev}},
                                         .iterations = kTruncatedNormalDraws,
                                         .pieces = {R"glsl(
    vec4 standard_normals(int counter, int attempt) {
      vec4 u = unit_floats(random_bits(counter, attempt));
      vec2 radius = sqrt(max(-2.0 * log(1.0 - u.xz), 0.0));
      vec2 angle = 6.283185307 * (u.yw - 0.5);
      return vec4(radius * cos(angle), radius * sin(angle));
    }
    vec4 truncated_normals(int counter) {
      vec4 z = vec4(3.0);
      for (int attempt = 0; attempt < $draws && any(greaterThan(abs(z), vec4(2.0))); ++attempt) {
        z = select(greaterThan(abs(z), vec4(2.0)), standard_normals(counter, attempt), z);
      }
      return clamp(z, -2.0, 2.0);
    }
    vec4 random_texel(int counter) {
      return $mean + $stddev * ($truncated ? truncated_normals(counter) : standard_normals(counter, 0));
    })glsl"}})} {}

}  // namespace fragflow
