#include "glsl/encodings.h"
#include "glsl/stages.h"
#include "glsl/text.h"

namespace fragflow::glsl {
namespace {

// Fragments past the end of the tensor repeat its last position, so that no program needs to test for them. A fragment
// can write only itself, so all those of a span compute the whole block, and each keeps its own side.
constexpr std::string_view kFragmentPosition = R"glsl(
int ff_own_side;
int ff_position() {
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  int position = min(ff_page.x + (pixel.y << ff_fold.x) + pixel.x, ff_fold.y);
  ff_own_side = position & (ff_span - 1);
  return position - ff_own_side;
}
)glsl";

/// In a probing draw, only the fragments that looped too often survive.
constexpr std::string_view kProbe = "if (max(ff_most_iterations, ff_iterations) <= ff_page.y) discard;";

}  // namespace

StageCode fragment_code(const Plan& plan) {
  std::string targets;
  for (int target = 0; target < std::ssize(plan.outputs) * plan.block(); ++target) {
    const int output = target / plan.block();
    targets += fill("layout(location = $target) out ${prefix}vec4 ff_target${output}_$i;\n",
                    {{"$target", target},
                     {"$prefix", names_of(plan.outputs[output].encoding).prefix},
                     {"$output", output},
                     {"$i", target % plan.block()}});
  }
  return {.declarations = targets.append(kFragmentPosition),
          .leave = plan.dialect.checked ? kProbe : "",
          .owns_side = plan.spec.output.span == 1 ? "true" : "side == ff_own_side",
          .write = "ff_target${output}_$i = $texel;"};
}

}  // namespace fragflow::glsl
