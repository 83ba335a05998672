#include "programs/concat.h"

#include <algorithm>
#include <string>
#include <utility>

namespace fragflow {
namespace {

// In these pieces, `@` is an input's number, and `from` is the row and the element in it at which a texel starts.
constexpr const char* kReadAlignedInput = R"glsl(
    Texel read@(int outer, ivec2 from) { return x@_texel(outer, from.x, from.y >> 2); }
)glsl";
constexpr const char* kReadNarrowInput = R"glsl(
    Texel read@(int outer, ivec2 from) { return Texel(get_x@(outer, from.x, 0)); }
)glsl";
constexpr const char* kReadShiftedInput = R"glsl(
    Texel read@(int outer, ivec2 from) {
      Texel low = x@_texel(outer, from.x, max(from.y, 0) >> 2);
      Texel high = x@_texel(outer, from.x, min(from.y + 3, x@_shape[2] - 1) >> 2);
      int shift = from.y & 3;
      return shift == 1 ? Texel(low.yzw, high.x) : shift == 2 ? Texel(low.zw, high.xy) : Texel(low.w, high.xyz);
    }
)glsl";
// An input also writes the lanes past its end, which the next one then overwrites.
constexpr const char* kTakeFromInput = R"glsl(
      from = ivec2(at.y, 4 * at.z) - $start@;
      if (uint(from.x) < uint(x@_shape[1]) && from.y > -4 && from.y < x@_shape[2]) {
        joined = select(lanes_below(-from.y), joined, read@(at.x, from));
      })glsl";
constexpr const char* kJoinedTexelStart = R"glsl(
    Texel joined_texel(ivec3 at) {
      Texel joined = Texel(0);
      ivec2 from;)glsl";
constexpr const char* kJoinedTexelEnd = R"glsl(
      return joined;
    }
    void main() {
      Block joined;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) { joined[n] = joined_texel(block_coords(n)); }
      store(joined);
    }
)glsl";

std::string for_input(std::string text, std::size_t number) {
  std::replace(text.begin(), text.end(), '@', static_cast<char>('0' + number));
  return text;
}

ProgramSpec concat_spec(const std::vector<Shape>& views, int axis, DType dtype, int block) {
  ProgramSpec spec{.name = "ConcatProgram",
                   .output = {.shape = views.front(), .dtype = dtype, .block = block, .block_wraps = true}};
  std::string takes;
  std::vector<int> start{0, 0};
  for (std::size_t i = 0; i < views.size(); ++i) {
    const bool narrow = views[i][2] == 1;
    spec.inputs.emplace_back(for_input("x@", i), views[i], narrow ? Access::element : Access::as_output);
    spec.uniforms.push_back({for_input("start@", i), start});
    spec.user_code += for_input(narrow              ? kReadNarrowInput
                                : start[1] % 4 == 0 ? kReadAlignedInput
                                                    : kReadShiftedInput,
                                i);
    takes += for_input(kTakeFromInput, i);
    start[axis - 1] += views[i][axis];
  }
  spec.output.shape[axis] = start[axis - 1];
  spec.user_code += kJoinedTexelStart + takes + kJoinedTexelEnd;
  return spec;
}

}  // namespace

ConcatProgram::ConcatProgram(const std::vector<Shape>& views, int axis, DType dtype, int block)
    : GPGPUProgram{concat_spec(views, axis, dtype, block)} {}

}  // namespace fragflow
