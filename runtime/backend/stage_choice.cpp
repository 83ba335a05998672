#include "runtime/backend/stage_choice.h"

#include <algorithm>
#include <utility>

#include "base/shapes.h"

namespace fragflow {
namespace {

bool is_tiny(const ProgramSpec& spec, std::size_t outputs, const Tuning& tuning) {
  // Storing to an image takes as long as this many fetches.
  constexpr std::int64_t kStoreWork = 8;
  const Shape shape = with_rank(spec.output.shape, 1);
  const std::int64_t texels = shape.elements() / std::max(shape[-1], 1) * texels_for(shape[-1]);
  const std::int64_t work = (spec.iterations + 1) * spec.unrolled * (spec.output.block == 0 ? 4 : 1);
  return texels * (work + kStoreWork * static_cast<std::int64_t>(outputs)) < tuning.tiny_work;
}

}  // namespace

glsl::Dialect dialect_for(const Engine& engine, const ProgramSpec& spec, std::size_t outputs) {
  const gl::Capabilities& capabilities = engine.context.capabilities();
  const Tuning& tuning = engine.tuning;
  const bool is_users = &spec == engine.programs.users_program;
  const Stage stage = engine.options.stage != Stage::automatic ? engine.options.stage
                      : spec.stage != Stage::automatic         ? spec.stage
                      : is_users                               ? Stage::fragment
                      : is_tiny(spec, outputs, tuning)         ? Stage::compute
                                                               : tuning.light.stage;
  const bool computes = stage == Stage::compute && std::cmp_less_equal(outputs, capabilities.compute_images);
  const glsl::Dialect dialect{.desktop = capabilities.is_desktop,
                              .computes = computes,
                              .fetch = tuning.fetch,
                              .checked = engine.options.checked,
                              .relays_uniforms = tuning.relays_uniforms,
                              .images = computes ? capabilities.compute_images : capabilities.fragment_images};
  return is_users && !computes ? dialect.without_images() : dialect;
}

glsl::Fetch fetch_for(const glsl::Plan& plan) {
  // An image saves instructions, but a sampler has more reads under way at once. That counts for more where a short
  // loop waits for a tensor that no cache holds.
  constexpr std::int64_t kCachedValues = 1 << 21;
  constexpr std::int64_t kShortLoop = 16;
  const auto streams = [](const glsl::Sampler& input) {
    return !input.in_fours && input.view.elements() > kCachedValues;
  };
  const bool waits =
      (plan.spec.iterations + 1) * plan.spec.unrolled < kShortLoop && std::ranges::any_of(plan.inputs, streams);
  return plan.dialect.fetch == glsl::Fetch::image && waits ? glsl::Fetch::lod : plan.dialect.fetch;
}

}  // namespace fragflow
