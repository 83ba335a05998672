#include "programs/channel_window.h"

namespace fragflow {

ChannelWindowProgram::ChannelWindowProgram(const Shape& view, int radius, Split split)
    : GPGPUProgram({.name = "ChannelWindowProgram",
                    .inputs = {{"x", view}},
                    .output = {.shape = {split.parts, view[0], view[1]}, .full_precision = split.parts > 1},
                    .uniforms = {{"radius", radius}, {"part_steps", split.steps_per_part}},
                    .iterations = split.steps_per_part,
                    .pieces = {R"glsl(
void main() {
  ivec3 at = output_coords();
  int start = max(at.z - $radius, 0) + at.x * $part_steps;
  int last = min(start + $part_steps - 1, at.z + min($radius, x_shape[1] - 1 - at.z));
  float total = 0.0;
  for (int channel = start; channel <= last; ++channel) total += get_x(at.y, channel);
  set_output(total);
})glsl"}}) {}

}  // namespace fragflow
