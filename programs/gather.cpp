#include "programs/gather.h"

#include "programs/lanes.h"

namespace fragflow {

GatherProgram::GatherProgram(const GatherInfo& gather, DType dtype, int block)
    : GPGPUProgram{
          {.name = "GatherProgram",
           .inputs = {{"x", Shape{gather.batch * gather.outer, gather.length, gather.inner[0], gather.inner[1]}},
                      {"indices", Shape{gather.batch, gather.count}, Access::element}},
           .output = {.shape = {gather.batch * gather.outer, gather.count, gather.inner[0], gather.inner[1]},
                      .dtype = dtype,
                      .block = block,
                      .block_wraps = true},
           .uniforms = {{"outer", gather.outer}},
           .pieces = {R"glsl(
    void main() {
      Block gathered;
      #pragma unroll
      for (int n = 0; n < BLOCK; ++n) {
        ivec4 at = block_coords(n);
        gathered[n] = x_texel_or_zero(at.x, get_indices(quotient(at.x, $outer), at.y), at.z, at.w);
      }
      store(gathered);
    })glsl"}}} {}

GatherElementsProgram::GatherElementsProgram(const GatherInfo& gather, const Shape& output, DType dtype)
    : GPGPUProgram{{.name = "GatherElementsProgram",
                    .inputs = {{"x", Shape{gather.batch * gather.outer, gather.length}},
                               {"indices", Shape{gather.batch, gather.count}}},
                    .output = {.shape = output, .dtype = dtype},
                    .uniforms = {{"outer", gather.outer}},
                    .pieces = {R"glsl(
    void main() {
      int row = quotient(output_index(), indices_shape[1]);
      set_output(get_x_or_zero(row, get_indices(quotient(row, $outer), output_index() - row * indices_shape[1])));
    })glsl"}}} {}

FlattenIndicesProgram::FlattenIndicesProgram(int count, const Shape& bounds, int per_batch)
    : GPGPUProgram{{.name = "FlattenIndicesProgram",
                    .inputs = {{"indices", Shape{count, bounds.rank()}}},
                    .output = {.shape = {count}, .dtype = DType::int32},
                    .constants = {{"depth", bounds.rank()}},
                    .uniforms = {{"bounds", bounds.dims()}, {"per_batch", per_batch}},
                    .pieces = {R"glsl(
    void main() {
      int index = quotient(output_index(), $per_batch);
      bool inside = true;
      #pragma unroll
      for (int axis = 0; axis < $depth; ++axis) {
        int position = get_indices(output_index(), axis);
        inside = inside && uint(position) < uint($bounds[axis]);
        index = index * $bounds[axis] + position;
      }
      set_output(inside ? index : -1);
    })glsl"}}} {}

OneHotProgram::OneHotProgram(int count, int depth, double on_value, double off_value, DType dtype)
    : GPGPUProgram{{.name = "OneHotProgram",
                    .inputs = {{"indices", Shape{count}, Access::element}},
                    .output = {.shape = {count, depth}, .dtype = dtype, .block = 1},
                    .uniforms = {{"on", value_as(dtype, on_value)}, {"off", value_as(dtype, off_value)}},
                    .pieces = {R"glsl(
    void main() {
      ivec2 at = block_origin();
      store(select(equal(4 * at.y + ivec4(0, 1, 2, 3), ivec4(get_indices(at.x))), Texel($on), Texel($off)));
    })glsl"}}} {}

}  // namespace fragflow
