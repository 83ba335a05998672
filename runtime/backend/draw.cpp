#include "runtime/backend/draw.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/errors.h"
#include "gl/capabilities.h"
#include "glsl/compiler.h"
#include "runtime/backend/draw_checks.h"
#include "runtime/backend/draw_queue.h"
#include "runtime/backend/rehearsal.h"

namespace fragflow {
namespace {

ProgramCache::Entry& finished_entry(Engine& engine, const glsl::Plan& plan) {
  if (engine.queue != nullptr && !engine.programs.holds(plan)) engine.queue->before_compiling();
  ProgramCache::Entry& entry = engine.programs.find_or_start(plan);
  if (entry.is_linked || !entry.refusal.empty()) return entry;
  if (engine.queue != nullptr) engine.queue->before_waiting_for(*entry.program);
  engine.programs.finish(entry, plan.spec);
  return entry;
}

/// Whether not even the simplest shader is run, as by the drivers that only serve to test a compiler.
bool draws_nothing(Engine& engine) {
  const ProgramSpec spec{.name = "CanaryProgram",
                         .output = {.shape = {4}, .dtype = DType::int32, .block = 1},
                         .pieces = {"void main() { store(Texel(1)); }"}};
  const Storages outputs{std::make_shared<Storage>(engine, glsl::Layout{1, 4}, gl::Format::int32)};
  const glsl::Plan plan{spec, {.desktop = engine.context.capabilities().is_desktop}, {}, {outputs[0]->placement()}};
  const ProgramCache::Entry& entry = finished_entry(engine, plan);
  if (!entry.is_linked) return false;
  std::array<std::int32_t, 4> values{};
  DrawCall call{plan, entry.program};
  const bool writes = BoundDraw{engine, call, {}, outputs}.writes();
  outputs[0]->download(values.data());
  return !writes || values[0] != 1;
}

/// Some drivers find only at the first draw that a shader needs more registers than there are, and then skip it.
void try_first_draw(Engine& engine, ProgramCache::Entry& entry, BoundDraw first) {
  const bool writes = first.writes();
  if (!writes && draws_nothing(engine)) {
    engine.tuning.checks_first_draw = false;
    gl::give_notice(engine.options, engine.context.capabilities().device.renderer +
                                        " draws nothing at all, so its results mean nothing");
  } else if (!writes) {
    entry.refusal = "links, but is not run";
  }
  entry.is_untried = false;
}

[[noreturn]] void throw_refusal(Engine& engine, const ProgramSpec& spec, const ProgramCache::Entry& entry) {
  const std::string message = fmt::format("{} {}", spec.name, entry.refusal);
  const std::string& renderer = engine.context.capabilities().device.renderer;
  const bool is_users = &spec == engine.programs.users_program;
  const bool is_linked = entry.is_linked;
  // A kernel may yet get by without it.
  if (is_users || running_op().depth == 0) engine.programs.forget_refusals();
  if (!is_users) throw ShaderRefused{fmt::format("on {}, the built-in shader {}", renderer, message)};
  throw is_linked ? device_error("on {}, {}", renderer, message) : invalid_argument("{}", message);
}

/// The plan's program, linked and seen to draw. If the driver refuses it, the plan becomes a plain fragment shader's.
const ProgramCache::Entry& usable_program(Engine& engine, glsl::Plan& plan, const Storages& sources,
                                          const Storages& outputs) {
  for (;;) {
    ProgramCache::Entry& entry = finished_entry(engine, plan);
    if (entry.is_linked && entry.is_untried && engine.tuning.checks_first_draw) {
      DrawCall call{plan, entry.program};
      try_first_draw(engine, entry, {engine, call, sources, outputs});
    }
    if (entry.refusal.empty()) return entry;
    if (!std::exchange(entry.was_reported, true) && &plan.spec != engine.programs.users_program) {
      gl::give_notice(engine.options, fmt::format("the driver refuses a {} shader of {}; trying a simpler one",
                                                  plan.dialect.computes ? "compute" : "fragment", plan.spec.name));
    }
    if (!plan.dialect.uses_images()) throw_refusal(engine, plan.spec, entry);
    plan.dialect = plan.dialect.without_images();
  }
}

/// Only a fragment shader can say how often it looped.
void check_loops(Engine& engine, glsl::Plan plan, const Storages& sources, const Storages& outputs) {
  if (plan.dialect.computes) plan.dialect = plan.dialect.without_images();
  const ProgramCache::Entry& entry = usable_program(engine, plan, sources, outputs);
  DrawCall call{plan, entry.program};
  BoundDraw probe{engine, call, sources, outputs};
  expect_declared_loops(plan.spec, probe);
}

void run_profiled(Engine& engine, const std::string& name, BoundDraw& draw) {
  // Drivers finish compiling in a draw, and again for other formats or sizes of textures. A small one pays for that.
  draw.run_start();
  engine.context.finish();
  const auto start = std::chrono::steady_clock::now();
  draw.run_whole();
  engine.context.finish();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  std::vector<ProgramTime>& times = *engine.profile;
  auto time = std::ranges::find_if(
      times, [&](const ProgramTime& other) { return other.name == name && other.layer == engine.draw_label; });
  if (time == times.end()) time = times.insert(time, {.name = name, .layer = std::string{engine.draw_label}});
  ++time->draws;
  time->milliseconds += elapsed.count();
}

}  // namespace

void draw(Engine& engine, glsl::Plan& plan, const Storages& sources, const Storages& outputs) {
  if (engine.rehearsal != nullptr) return engine.rehearsal->note(plan, sources, outputs);
  const ProgramCache::Entry& entry = usable_program(engine, plan, sources, outputs);
  DrawCall call{plan, entry.program};
  if (engine.queue != nullptr) return engine.queue->add(std::move(call), entry.key, sources, outputs);
  for (const auto& source : sources) complete(*source);
  BoundDraw bound{engine, call, sources, outputs};
  if (engine.options.checked) {
    if (entry.has_loops) check_loops(engine, plan, sources, outputs);
    if (plan.dialect.strict) expect_sound_elements(engine, plan.spec, bound, *outputs[0]);
    bound.poison_outputs();
  }
  engine.profile != nullptr ? run_profiled(engine, plan.spec.name, bound) : bound.run_whole();
  ++engine.counts.draws;
}

void draw_to_host(Engine& engine, const glsl::Plan& plan, Storage& source, unsigned texture, const gl::Area& area) {
  const ProgramCache::Entry& entry = finished_entry(engine, plan);
  if (!entry.is_linked) throw_refusal(engine, plan.spec, entry);
  complete(source);
  std::vector<ShaderValue> uniforms;
  glsl::uniform_values(plan, uniforms);
  const std::array inputs{&source.texture()};
  engine.context.draw_to_host({entry.program.get(), inputs, uniforms, {}, area}, texture);
  ++engine.counts.draws;
}

}  // namespace fragflow
