#include "programs/sequence.h"

#include "base/shapes.h"
#include "programs/lanes.h"

namespace fragflow {

FillProgram::FillProgram(const Shape& shape, DType dtype, const ShaderValue& value)
    : GPGPUProgram({.name = "FillProgram",
                    .output = dtype == DType::complex64
                                  ? ProgramOutput{.shape = {span_of(shape, 0, shape.rank()), 2}, .block = 1}
                                  : ProgramOutput{.shape = as_rows(shape), .dtype = dtype, .block = 1},
                    .uniforms = {{"value", value}, {"is_complex", dtype == DType::complex64}},
                    .pieces = {R"glsl(
void main() { store($is_complex ? Texel($value, 0, 0, 0) : Texel($value)); })glsl"}}) {}

SequenceProgram::SequenceProgram(int count, DType dtype, const ShaderValue& first, const ShaderValue& step,
                                 const ShaderValue& last)
    : GPGPUProgram({.name = "SequenceProgram",
                    .output = {.shape = {count}, .dtype = dtype, .block = 1},
                    .uniforms = {{"first", first}, {"step", step}, {"last", last}},
                    .pieces = {R"glsl(
void main() {
  ivec4 i = 4 * block_origin() + ivec4(0, 1, 2, 3);
  store(select(equal(i, ivec4(output_shape[0] - 1)), Texel($last), $first + Texel(i) * $step));
})glsl"}}) {}

}  // namespace fragflow
