#include "programs/repack.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kRepackTexels = R"glsl(
Texel repacked(int row, int texel) {
  int index = row * ((output_shape.z + 3) >> 2) + texel;
  int texels = (x_shape.y + 3) >> 2;
  int from = quotient(index, texels);
  return x_texel(from, index - from * texels);
})glsl";

constexpr ShaderPiece kRepackElements = R"glsl(
Texel repacked(int row, int texel) {
  Texel values = Texel(0);
#pragma unroll
  for (int i = 0; i < $lanes; ++i) {
    values[i] = get_x_flat(row * output_shape.z + min(texel * 4 + i, output_shape.z - 1));
  }
  return values;
})glsl";

constexpr ShaderPiece kRepackMain = R"glsl(
void main() {
  Block block;
#pragma unroll
  for (int n = 0; n < BLOCK; ++n) {
    ivec3 at = block_coords(n);
    block[n] = repacked(at.x * output_shape.y + at.y, at.z);
  }
  store(block);
})glsl";

ProgramSpec repack_spec(const glsl::Layout& from, const glsl::Layout& to, DType dtype) {
  const bool by_texel = from.row_length == to.row_length || (from.row_length % 4 == 0 && to.row_length % 4 == 0);
  const int run = to.run == 0 ? to.rows : to.run;
  ProgramSpec spec{.name = "RepackProgram",
                   .inputs = {{"x", Shape{from.rows, from.row_length}, by_texel ? Access::as_output : Access::element}},
                   .output = {.shape = {to.rows / run, run, to.row_length}, .dtype = dtype, .block = to.planes},
                   .pieces = {by_texel ? kRepackTexels : kRepackElements, kRepackMain}};
  if (!by_texel) spec.constants = {{"lanes", to.row_length == 1 ? 1 : 4}};
  return spec;
}

}  // namespace

RepackProgram::RepackProgram(const glsl::Layout& from, const glsl::Layout& to, DType dtype)
    : GPGPUProgram{repack_spec(from, to, dtype)} {}

}  // namespace fragflow
