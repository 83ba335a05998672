#include "programs/concat.h"

#include <string>

#include "glsl/text.h"

namespace fragflow {
namespace {

// `from` is the row of an input, and the element in it, at which a texel starts. An input also writes the lanes past
// its end, which the next one then overwrites. The macros take the input's function that reads, and its shape.
constexpr ShaderPiece kConcatCode = R"glsl(
Texel shifted(Texel low, Texel high, int shift) {
  return shift == 1 ? Texel(low.yzw, high.x) : shift == 2 ? Texel(low.zw, high.xy) : Texel(low.w, high.xyz);
}
#define NARROW(read, shape) Texel(read(at.x, from.x, 0))
#define ALIGNED(read, shape) read(at.x, from.x, from.y >> 2)
#define SHIFTED(read, shape) \
  shifted(read(at.x, from.x, max(from.y, 0) >> 2), read(at.x, from.x, min(from.y + 3, shape[2] - 1) >> 2), from.y & 3)
#define TAKE(HOW, read, shape, start) from = ivec2(at.y, 4 * at.z) - start; \
  if (uint(from.x) < uint(shape[1]) && from.y > -4 && from.y < shape[2]) joined = select(lanes_below(-from.y), joined, HOW(read, shape));

void take_inputs(ivec3 at, ivec2 from, inout Texel joined);

void main() {
  Block joined = filled_block(Texel(0));
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) { take_inputs(block_coords(n), ivec2(0), joined[n]); }
  store(joined);
}
)glsl";

ProgramSpec concat_spec(const std::vector<Shape>& views, int axis, DType dtype, int block) {
  ProgramSpec spec{.name = "ConcatProgram",
                   .output = {.shape = views.front(), .dtype = dtype, .block = block, .block_wraps = true},
                   .user_code = "void take_inputs(ivec3 at, ivec2 from, inout Texel joined) {\n",
                   .pieces = {kConcatCode}};
  std::vector<int> start{0, 0};
  for (int i = 0; i < std::ssize(views); ++i) {
    const bool narrow = views[i][2] == 1;
    spec.inputs.emplace_back('x' + std::to_string(i), views[i], narrow ? Access::element : Access::as_output);
    spec.uniforms.push_back({"start" + std::to_string(i), start});
    spec.user_code += glsl::fill(narrow              ? "TAKE(NARROW, get_x$i, x${i}_shape, $start$i)\n"
                                 : start[1] % 4 == 0 ? "TAKE(ALIGNED, x${i}_texel, x${i}_shape, $start$i)\n"
                                                     : "TAKE(SHIFTED, x${i}_texel, x${i}_shape, $start$i)\n",
                                 {{"$i", i}});
    start[axis - 1] += views[i][axis];
  }
  spec.output.shape[axis] = start[axis - 1];
  spec.user_code += '}';
  return spec;
}

}  // namespace

ConcatProgram::ConcatProgram(const std::vector<Shape>& views, int axis, DType dtype, int block)
    : GPGPUProgram{concat_spec(views, axis, dtype, block)} {}

}  // namespace fragflow
