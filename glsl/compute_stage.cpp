#include "glsl/encodings.h"
#include "glsl/stages.h"
#include "glsl/text.h"

namespace fragflow::glsl {
namespace {

// One dispatch reaches all pages.
constexpr std::string_view kComputePosition = R"glsl(
layout(local_size_x = $group) in;
int ff_position() { return (ff_page.x + int(gl_GlobalInvocationID.x)) * ff_span; }
ivec3 ff_place_of(int position) {
  int row = position >> ff_fold.x;
  int page = row >> ff_fold.z;
  return ivec3(position - (row << ff_fold.x), row - (page << ff_fold.z) + ff_fold.w, page * $planes);
}
)glsl";

}  // namespace

StageCode compute_code(const Plan& plan) {
  std::string images;
  for (int output = 0; output < std::ssize(plan.outputs); ++output) {
    const EncodingNames names = names_of(plan.outputs[output].encoding);
    images +=
        fill("layout($format, binding = $output) writeonly uniform highp ${prefix}image2DArray ff_target$output;\n",
             {{"$format", names.image_format}, {"$output", output}, {"$prefix", names.prefix}});
  }
  return {.declarations = images + fill(kComputePosition, {{"$group", kGroupSize}, {"$planes", plan.planes()}}),
          .enter = "if (ff_position() > ff_fold.y) return;",
          .owns_side = "true",
          .seek_side = "ivec3 ff_place = ff_place_of(ff_position() + side);",
          .write = "imageStore(ff_target$output, ff_place + ivec3(0, 0, $i), $texel);"};
}

}  // namespace fragflow::glsl
