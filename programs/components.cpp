#include "programs/components.h"

#include "programs/lanes.h"

namespace fragflow {

ComponentProgram::ComponentProgram(const Shape& view, int index, const Shape& shape)
    : GPGPUProgram({.name = "ComponentProgram",
                    .inputs = {{"x", view}},
                    .output = {.shape = as_rows(shape)},
                    .uniforms = {{"index", index}},
                    .pieces = {R"glsl(
void main() {
  int outer = quotient(output_index(), x_shape[2]);
  set_output(get_x(outer, $index, output_index() - outer * x_shape[2]));
})glsl"}}) {}

InterleaveProgram::InterleaveProgram(int elements)
    : GPGPUProgram({.name = "InterleaveProgram",
                    .inputs = {{"first", Shape{elements}}, {"second", Shape{elements}}},
                    .output = {.shape = {elements, 2}},
                    .pieces = {R"glsl(
void main() {
  ivec2 at = output_coords();
  set_output(at.y == 0 ? get_first(at.x) : get_second(at.x));
})glsl"}}) {}

}  // namespace fragflow
