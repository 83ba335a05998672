#include "runtime/backend/shader_choice.h"

#include <algorithm>
#include <utility>

namespace fragflow {
namespace {

/// Within this factor of `Tuning::tiny_work`, neither stage is much faster.
constexpr std::int64_t kCloseFactor = 8;

/// What the options or the program ask for, if either does.
Stage demanded_stage(const Engine& engine, const ProgramSpec& spec) {
  if (engine.options.stage != Stage::automatic) return engine.options.stage;
  return spec.stage == Stage::automatic && &spec == engine.programs.users_program ? Stage::fragment : spec.stage;
}

glsl::Fetch fetch_for(const Tuning& tuning, const glsl::Plan& plan) {
  // Reading an image takes fewer instructions, but a sampler has more reads under way at once. So a short loop over a
  // tensor that no cache holds takes a sampler. Only the llvmpipe row reads images, and both bounds are for it.
  constexpr std::int64_t kCachedValues = 1 << 21;
  constexpr std::int64_t kShortLoop = 16;
  const auto streams = [](const glsl::Sampler& input) {
    return !input.in_fours && input.view.elements() > kCachedValues;
  };
  const bool waits =
      (plan.spec.iterations + 1) * plan.spec.unrolled < kShortLoop && std::ranges::any_of(plan.inputs, streams);
  return tuning.fetch == glsl::Fetch::image && waits ? glsl::Fetch::lod : tuning.fetch;
}

glsl::Dialect dialect_in(Stage stage, const Engine& engine, const glsl::Plan& plan) {
  const gl::Capabilities& capabilities = engine.context.capabilities();
  const bool computes = stage == Stage::compute && std::ssize(plan.outputs) <= capabilities.compute_images;
  const bool is_users = &plan.spec == engine.programs.users_program;
  const glsl::Dialect dialect{.desktop = capabilities.is_desktop,
                              .computes = computes,
                              .fetch = fetch_for(engine.tuning, plan),
                              .checked = engine.options.checked,
                              .relays_uniforms = engine.tuning.relays_uniforms,
                              .images = computes ? capabilities.compute_images : capabilities.fragment_images,
                              .strict = engine.options.checked && is_users};
  return is_users && !computes ? dialect.without_images() : dialect;
}

std::int64_t work_in_compute(const glsl::Plan& plan) {
  // Storing to an image takes as long as this many fetches.
  constexpr std::int64_t kStoreWork = 8;
  return plan.outputs[0].layout.positions() * plan.block() *
         (plan.work_per_texel() + kStoreWork * std::ssize(plan.outputs));
}

/// A draw below `Tuning::tiny_work` takes the compute stage. Near that bound, a stage whose shader is cached wins.
void choose_stage_by_work(Engine& engine, glsl::Plan& plan) {
  const std::int64_t work = work_in_compute(plan);
  const std::int64_t tiny = engine.tuning.tiny_work;
  const glsl::Dialect usual = plan.dialect;
  const glsl::Dialect computing = dialect_in(Stage::compute, engine, plan);
  plan.dialect = work < tiny ? computing : usual;
  if (work >= tiny * kCloseFactor || work * kCloseFactor < tiny || engine.programs.holds(plan)) return;
  const glsl::Dialect best = std::exchange(plan.dialect, work < tiny ? usual : computing);
  if (!engine.programs.holds(plan)) plan.dialect = best;
}

}  // namespace

glsl::Dialect dialect_for(const Engine& engine, const glsl::Plan& plan) {
  const Stage stage = demanded_stage(engine, plan.spec);
  return dialect_in(stage == Stage::automatic ? engine.tuning.light.stage : stage, engine, plan);
}

void choose_shader(Engine& engine, glsl::Plan& plan, glsl::Epilogue* epilogue) {
  plan.dialect = dialect_for(engine, plan);
  if (demanded_stage(engine, plan.spec) == Stage::automatic) choose_stage_by_work(engine, plan);

  // An operand with the output's layout can be read faster, but by a further shader. A small draw does not repay
  // compiling that one.
  const auto is_placed = [](const glsl::Operand& operand) { return operand.rows == glsl::Operand::Rows::placed; };
  if (epilogue == nullptr || plan.inputs.empty() || std::ranges::none_of(epilogue->operands, is_placed)) return;
  if (plan.outputs[0].layout.positions() >= engine.tuning.busy_fragments || engine.programs.holds(plan)) return;
  for (glsl::Operand& operand : epilogue->operands) {
    if (is_placed(operand)) operand.rows = glsl::Operand::Rows::same;
  }
}

}  // namespace fragflow
