#include "programs/repack.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kRepackTexels = R"glsl(
void main() {
  ivec2 at = block_origin();
  int index = at.x * (output_shape.y >> 2) + at.y;
  int row = quotient(index, x_shape.y >> 2);
  store(x_texel(row, index - row * (x_shape.y >> 2)));
})glsl";

constexpr ShaderPiece kRepackElements = R"glsl(
void main() {
  ivec2 at = block_origin();
  Texel texel = Texel(0);
#pragma unroll
  for (int i = 0; i < $lanes; ++i) {
    texel[i] = get_x_flat(at.x * output_shape.y + min(at.y * 4 + i, output_shape.y - 1));
  }
  store(texel);
})glsl";

ProgramSpec repack_spec(const Shape& from, const Shape& to, DType dtype, bool full_precision) {
  const bool whole_texels = from[1] % 4 == 0 && to[1] % 4 == 0;
  ProgramSpec spec{.name = "RepackProgram",
                   .inputs = {{"x", from, whole_texels ? Access::as_output : Access::element}},
                   .output = {.shape = to, .dtype = dtype, .block = 1, .full_precision = full_precision},
                   .pieces = {whole_texels ? kRepackTexels : kRepackElements}};
  if (!whole_texels) spec.constants = {{"lanes", to[1] == 1 ? 1 : 4}};
  return spec;
}

}  // namespace

RepackProgram::RepackProgram(const Shape& from, const Shape& to, DType dtype, bool full_precision)
    : GPGPUProgram{repack_spec(from, to, dtype, full_precision)} {}

}  // namespace fragflow
