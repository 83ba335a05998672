#include "runtime/backend/draw.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/errors.h"
#include "gl/capabilities.h"
#include "glsl/compiler.h"
#include "glsl/stages.h"
#include "runtime/backend/rehearsal.h"
#include "runtime/backend/submit.h"

namespace fragflow {
namespace {

/// What ES 3.1 promises for one dispatch.
constexpr int kMaxGroups = 65'535;

/// A linked program with its textures and uniforms.
class BoundDraw {
 public:
  BoundDraw(Engine& engine, const glsl::Plan& plan, gl::Program& program, const Storages& sources,
            const Storages& outputs)
      : engine_{engine}, plan_{plan}, program_{program}, output_{*outputs[0]} {
    uniforms_.reserve(plan.spec.uniforms.size() + 5 * sources.size() + 8);
    glsl::uniform_values(plan, uniforms_);
    textures_.reserve(sources.size());
    for (const auto& source : sources) textures_.push_back(&source->texture());
    for (const auto& output : outputs) targets_.push_back({.texture = &output->texture(), .layers = plan.block()});
  }

  void run_whole() {
    const ProgramSpec& spec = plan_.spec;
    const std::int64_t work =
        (spec.iterations + 1) * spec.unrolled * (spec.output.block == 0 ? 4 : spec.output.block * spec.output.span);
    if (plan_.dialect.computes) {
      const int groups = ceil_div(plan_.invocations(), glsl::kGroupSize);
      const Submission submission{work * glsl::kGroupSize, 1, [this](const gl::Area& area) { run(0, area); }};
      for (int first = 0; first < groups; first += kMaxGroups) {
        submit(engine_, submission, {0, first, 1, std::min(groups - first, kMaxGroups)});
      }
      return;
    }
    // Fragments run in 2 x 2 groups.
    for (int page = 0; page < fold().pages; ++page) {
      submit(engine_, {work, 2, [this, page](const gl::Area& area) { run(page, area); }}, area_of(page));
    }
  }

  /// Draws the first texel, and few others.
  void run_start() { run(0, {0, plan_.dialect.computes ? 0 : fold().top, 2, 1}); }

  /// Whether that changes the texel. A result can equal one mark, but not both.
  bool writes() {
    const gl::Texture& texture = output_.texture();
    for (const float mark : {-13'440.0F, 0.15625F}) {
      const std::vector marks(std::size_t{4} * fold().width, mark);
      std::vector<float> found(marks.size());
      engine_.context.upload(texture, 0, fold().top, 1, marks.data());
      run_start();
      engine_.context.download(texture, 0, fold().top, 1, found.data());
      if (!std::equal(marks.begin(), marks.begin() + 4, found.begin())) return true;
    }
    return false;
  }

  /// For a fragment shader in checked mode.
  bool loops_too_often() {
    for (int page = 0; page < fold().pages; ++page) {
      const gl::Draw probe = piece(page, area_of(page), static_cast<int>(plan_.spec.iterations));
      if (engine_.context.any_fragment_survives(probe)) return true;
    }
    return false;
  }

 private:
  const glsl::Fold& fold() const { return plan_.outputs[0].fold; }
  gl::Area area_of(int page) const { return {0, fold().top, fold().width, output_.rows_in_page(page)}; }

  gl::Draw piece(int page, const gl::Area& area, int allowed_iterations = -1) {
    for (gl::Target& target : targets_) target.first_layer = page * plan_.planes();
    const int first =
        plan_.dialect.computes ? area.y * glsl::kGroupSize : (page * fold().height - fold().top) * fold().width;
    uniforms_.back() = glsl::page_uniform(first, allowed_iterations);
    return {&program_, textures_, uniforms_, targets_, area};
  }

  void run(int page, const gl::Area& area) { engine_.context.draw(piece(page, area)); }

  Engine& engine_;
  const glsl::Plan& plan_;
  gl::Program& program_;
  const Storage& output_;
  std::vector<ShaderValue> uniforms_;
  std::vector<const gl::Texture*> textures_;
  std::vector<gl::Target> targets_;
};

ProgramCache::Entry& finished_entry(Engine& engine, const glsl::Plan& plan) {
  ProgramCache::Entry& entry = engine.programs.find_or_start(plan);
  if (!entry.is_linked && entry.refusal.empty()) engine.programs.finish(entry, plan.spec);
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
  const bool writes = BoundDraw{engine, plan, *entry.program, {}, outputs}.writes();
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

/// Changes the plan's dialect if it must.
const ProgramCache::Entry& usable_program(Engine& engine, glsl::Plan& plan, const Storages& sources,
                                          const Storages& outputs) {
  for (;;) {
    ProgramCache::Entry& entry = engine.programs.find_or_start(plan);
    const bool was_refused = !entry.refusal.empty();
    if (!was_refused && !entry.is_linked) engine.programs.finish(entry, plan.spec);
    if (entry.is_linked && entry.is_untried && engine.tuning.checks_first_draw) {
      try_first_draw(engine, entry, {engine, plan, *entry.program, sources, outputs});
    }
    if (entry.refusal.empty()) return entry;
    if (!was_refused && &plan.spec != engine.programs.users_program) {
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
  if (BoundDraw{engine, plan, *entry.program, sources, outputs}.loops_too_often()) {
    throw invalid_argument("{} loops more often than its declared {} iterations", plan.spec.name, plan.spec.iterations);
  }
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
  if (engine.options.checked) {
    if (entry.has_loops) check_loops(engine, plan, sources, outputs);
    for (const auto& output : outputs) engine.context.poison(output->texture());
  }
  BoundDraw bound{engine, plan, *entry.program, sources, outputs};
  engine.profile != nullptr ? run_profiled(engine, plan.spec.name, bound) : bound.run_whole();
  ++engine.counts.draws;
}

void draw_to_host(Engine& engine, const glsl::Plan& plan, const Storage& source, unsigned texture,
                  const gl::Area& area) {
  const ProgramCache::Entry& entry = finished_entry(engine, plan);
  if (!entry.is_linked) throw_refusal(engine, plan.spec, entry);
  std::vector<ShaderValue> uniforms;
  glsl::uniform_values(plan, uniforms);
  const std::array inputs{&source.texture()};
  engine.context.draw_to_host({entry.program.get(), inputs, uniforms, {}, area}, texture);
  ++engine.counts.draws;
}

}  // namespace fragflow
