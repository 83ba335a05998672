#include "programs/sum_of_squares.h"

#include "base/shapes.h"
#include "glsl/text.h"

namespace fragflow {
namespace {

// A part takes every `parts`th texel, so that small tensors and large ones are shared out alike.
constexpr std::string_view kAddSquares = R"glsl(
  texels = (x${i}_shape.y + 3) >> 2;
  for (int k = part; $i < $counted && k < x${i}_shape.x * texels; k += output_shape.x) {
    int row = quotient(k, texels);
    vec4 x = select(lanes_below(x${i}_shape.y - 4 * (k - row * texels)), x${i}_texel(row, k - row * texels), vec4(0));
    sum += x * x;
  })glsl";

ProgramSpec sum_of_squares_spec(std::span<const Shape> views, int counted, int parts, bool adds_earlier) {
  static const std::string code = R"glsl(
void main() {
  int part = block_origin().x;
  int texels;
  vec4 sum = $adds_earlier ? earlier_texel(part, 0) : vec4(0);)glsl" +
                                  glsl::repeat(SumOfSquaresProgram::kInputs, "", kAddSquares) + "\n  store(sum);\n}";
  ProgramSpec spec{.name = "SumOfSquaresProgram",
                   .inputs = {{"earlier", adds_earlier ? Shape{parts, 4} : views[0]}},
                   .output = {.shape = {parts, 4}, .block = 1, .full_precision = true},
                   .uniforms = {{"counted", counted}, {"adds_earlier", adds_earlier}},
                   .user_code = code};
  for (int i = 0; const Shape& view : views) {
    if (i < counted) spec.iterations += ceil_div(std::int64_t{view[0]} * texels_for(view[1]), parts);
    spec.inputs.emplace_back("x" + std::to_string(i++), view);
  }
  return spec;
}

}  // namespace

SumOfSquaresProgram::SumOfSquaresProgram(std::span<const Shape, kInputs> views, int counted, int parts,
                                         bool adds_earlier)
    : GPGPUProgram{sum_of_squares_spec(views, counted, parts, adds_earlier)} {}

}  // namespace fragflow
