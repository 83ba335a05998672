#include "runtime/backend/draw.h"

#include <algorithm>
#include <chrono>

#include "base/errors.h"
#include "glsl/compiler.h"

namespace fragflow {
namespace {

void draw_in_strips(Engine& engine, gl::Draw strip, std::int64_t work_per_row) {
  const int rows = strip.rows;
  const std::int64_t budget = engine.tuning.work_per_submission;
  // Fragments run in 2 x 2 groups.
  const auto strip_rows = static_cast<int>(std::clamp<std::int64_t>(budget / work_per_row / 2 * 2, 2, rows + 2));
  for (; strip.first_row < rows; strip.first_row += strip_rows) {
    strip.rows = std::min(strip_rows, rows - strip.first_row);
    if (engine.unflushed_work + strip.rows * work_per_row > budget) {
      engine.context.flush();
      engine.unflushed_work = 0;
    }
    engine.context.draw(strip);
    engine.unflushed_work += strip.rows * work_per_row;
  }
}

void add_to_profile(std::vector<ProgramTime>& times, const std::string& name, std::string_view layer,
                    std::chrono::nanoseconds elapsed) {
  auto time = std::find_if(times.begin(), times.end(),
                           [&](const ProgramTime& other) { return other.name == name && other.layer == layer; });
  if (time == times.end()) time = times.insert(time, {.name = name, .layer = std::string{layer}});
  ++time->draws;
  time->milliseconds += std::chrono::duration<double, std::milli>{elapsed}.count();
}

}  // namespace

void draw(Engine& engine, const glsl::Plan& plan, const Storages& sources, const Storages& outputs) {
  const ProgramSpec& spec = plan.spec;
  const ProgramCache::Entry& compiled = engine.programs.find_or_compile(plan);

  thread_local std::vector<ShaderValue> uniforms;
  glsl::uniform_values(plan, uniforms);
  std::vector<const gl::Texture*> textures;
  textures.reserve(sources.size());
  for (const auto& source : sources) textures.push_back(&source->texture());
  std::vector<gl::Target> targets;
  for (const auto& output : outputs) {
    if (engine.options.checked) engine.context.poison(output->texture());
    targets.push_back({.texture = &output->texture(), .layers = plan.block()});
  }

  const glsl::Fold& fold = plan.outputs[0].fold;
  const auto page_draw = [&](int page, int allowed_iterations = -1) {
    for (gl::Target& target : targets) target.first_layer = page * plan.block();
    uniforms.back() = glsl::page_uniform(page * fold.width * fold.height, allowed_iterations);
    return gl::Draw{compiled.program.get(), textures, uniforms, targets, 0, outputs[0]->rows_in_page(page)};
  };
  if (engine.options.checked && compiled.has_loops) {
    for (int page = 0; page < fold.pages; ++page) {
      if (engine.context.any_fragment_survives(page_draw(page, static_cast<int>(spec.iterations)))) {
        throw invalid_argument("{} loops more often than its declared {} iterations", spec.name, spec.iterations);
      }
    }
  }

  std::chrono::steady_clock::time_point start;
  if (engine.profile != nullptr) {
    // Drivers finish compiling in a draw, and again for other formats or sizes of textures. One row pays for that.
    gl::Draw first_row = page_draw(0);
    first_row.rows = 1;
    engine.context.draw(first_row);
    engine.context.finish();
    start = std::chrono::steady_clock::now();
  }
  const std::int64_t work_per_fragment = (spec.iterations + 1) * (spec.output.block == 0 ? 4 : spec.output.block);
  for (int page = 0; page < fold.pages; ++page) draw_in_strips(engine, page_draw(page), work_per_fragment * fold.width);
  ++engine.counts.draws;

  if (engine.profile != nullptr) {
    engine.context.finish();
    add_to_profile(*engine.profile, spec.name, engine.draw_label, std::chrono::steady_clock::now() - start);
  }
}

}  // namespace fragflow
