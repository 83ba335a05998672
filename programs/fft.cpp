#include "programs/fft.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kRootOfUnity = R"glsl(
    // exp(2 pi i k / n) in the transform's direction, for 0 <= k < n.
    vec2 root_of_unity(int k, int n) { return cos_and_sin($direction * 6.283185307 * float(k > (n >> 1) ? k - n : k) / float(n)); }
)glsl";

}  // namespace

FFTProgram::FFTProgram(int rows, int length, int span, int radix, bool inverse)
    : GPGPUProgram{{.name = "FFTProgram",
                    .inputs = {{"x", Shape{rows, length, 2}}},
                    .output = {.shape = {rows, length, 2}, .block = 1},
                    .uniforms = {{"span", span},
                                 {"radix", radix},
                                 {"stride", length / radix},
                                 {"direction", inverse ? 1.0F : -1.0F},
                                 {"scale", inverse ? 1.0 / radix : 1.0}},
                    .iterations = radix,
                    .pieces = {kRootOfUnity, R"glsl(
    void main() {
      ivec3 at = block_origin();
      int group = quotient(at.y, $span * $radix);
      int term = at.y - group * $span * $radix;
      int first = group * $span + term - quotient(term, $span) * $span;
      vec2 twiddle = root_of_unity(term, $span * $radix);
      vec2 sum = vec2(0.0);
      for (int r = $radix - 1; r >= 0; --r) {  // Horner's rule
        sum = complex_product(sum, twiddle) + x_texel(at.x, first + r * $stride, 0).xy;
      }
      store(vec4(sum * $scale, 0.0, 0.0));
    })glsl"}}} {}

ChirpProgram::ChirpProgram(int length, bool inverse)
    : GPGPUProgram{{.name = "ChirpProgram",
                    .output = {.shape = {length, 2}, .block = 1},
                    .uniforms = {{"direction", inverse ? 1.0F : -1.0F}},
                    .iterations = 30,
                    .pieces = {kRootOfUnity, R"glsl(
    void main() {
      int j = block_origin().x;
      int period = 2 * output_shape[0];
      // j * j modulo the period, a bit at a time, as the product can pass 32 bits.
      int square = 0;
      for (int bit = 29; bit >= 0; --bit) {
        square += square - (square >= period - square ? period : 0);
        square += ((j >> bit) & 1) * j;
        square -= square >= period ? period : 0;
      }
      store(vec4(root_of_unity(square, period), 0.0, 0.0));
    })glsl"}}} {}

}  // namespace fragflow
