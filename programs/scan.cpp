#include "programs/scan.h"

#include "base/shapes.h"
#include "programs/lanes.h"

namespace fragflow {
namespace {

constexpr ShaderPiece kScanFunctions = R"glsl(
// Between an index on the axis and a position in the order of the scan, either way.
int oriented(int i) { return $reverse ? x_shape[1] - 1 - i : i; }
// The output's coordinates, if its middle axis has `count` items.
ivec3 place(int count) {
  int row = quotient(output_index(), x_shape[2]);
  int outer = quotient(row, count);
  return ivec3(outer, row - outer * count, output_index() - row * x_shape[2]);
}
Value combine_run(ivec3 at, int start, int count) {
  Value total = IDENTITY;
  for (int i = 0; i < count; ++i) total = combine(total, get_x(at.x, oriented(start + i), at.z));
  return total;
}
)glsl";

}  // namespace

ChunkTotalsProgram::ChunkTotalsProgram(const ScanLevel& level)
    : GPGPUProgram({.name = "ChunkTotalsProgram",
                    .inputs = {{"x", level.view}},
                    .output = {.shape = as_rows({level.view[0], ceil_div(level.view[1], kScanChunk), level.view[2]}),
                               .dtype = level.dtype},
                    .constants = {{"chunk", kScanChunk}},
                    .uniforms = {{"reverse", level.reverse}},
                    .iterations = kScanChunk,
                    .pieces = {reduction_functions(level.op, level.dtype), kScanFunctions, R"glsl(
void main() {
  ivec3 at = place((x_shape[1] - 1) / $chunk + 1);
  set_output(combine_run(at, at.y * $chunk, min($chunk, x_shape[1] - at.y * $chunk)));
})glsl"}}) {}

ScanProgram::ScanProgram(const ScanLevel& level, const Shape& carry_view, const Shape& shape)
    : GPGPUProgram({.name = "ScanProgram",
                    .inputs = {{"x", level.view}, {"carry", carry_view}},
                    .output = {.shape = as_rows(shape), .dtype = level.dtype},
                    .constants = {{"chunk", kScanChunk}},
                    .uniforms = {{"reverse", level.reverse}, {"own", level.exclusive ? 0 : 1}},
                    .iterations = kScanChunk,
                    .pieces = {reduction_functions(level.op, level.dtype), kScanFunctions, R"glsl(
void main() {
  ivec3 at = place(x_shape[1]);
  int position = oriented(at.y);
  int chunk = position / $chunk;
  Value total = combine_run(at, chunk * $chunk, position - chunk * $chunk + $own);
  set_output(chunk == 0 ? total : combine(get_carry(at.x, chunk, at.z), total));
})glsl"}}) {}

}  // namespace fragflow
