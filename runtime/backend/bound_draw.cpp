#include "runtime/backend/bound_draw.h"

#include <algorithm>

#include "base/scoped_value.h"
#include "base/shapes.h"
#include "glsl/compiler.h"
#include "glsl/stages.h"
#include "runtime/backend/submit.h"

namespace fragflow {
namespace {

/// The most groups that ES 3.1 promises for one dispatch.
constexpr int kMaxGroups = 65'535;
/// Fragments run in 2 x 2 groups.
constexpr int kStripRows = 2;

}  // namespace

DrawCall::DrawCall(const glsl::Plan& plan, std::shared_ptr<gl::Program> program)
    : program{std::move(program)},
      computes{plan.dialect.computes},
      block{plan.block()},
      planes{plan.planes()},
      fold{plan.outputs[0].fold},
      lines{computes ? ceil_div(plan.invocations(), glsl::kGroupSize)
                     : static_cast<int>(ceil_div(plan.outputs[0].layout.positions(), fold.width))},
      work{plan.work_per_texel() * block * plan.spec.output.span} {
  uniforms.reserve(plan.spec.uniforms.size() + 5 * plan.inputs.size() + 8);
  glsl::uniform_values(plan, uniforms);
}

int DrawCall::strips() const { return computes ? lines : ceil_div(lines, kStripRows); }

std::int64_t DrawCall::work_per_strip() const { return work * (computes ? glsl::kGroupSize : kStripRows * fold.width); }

BoundDraw::BoundDraw(Engine& engine, DrawCall& call, const Storages& sources, const Storages& outputs)
    : engine_{engine}, call_{call} {
  textures_.reserve(sources.size());
  for (const auto& source : sources) textures_.push_back(&source->texture());
  for (const auto& output : outputs) targets_.push_back({.texture = &output->texture(), .layers = call.block});
}

void BoundDraw::run_strips(int first, int count) {
  if (call_.computes) {
    const Submission submission{call_.work_per_strip(), 1, [this](const gl::Area& area) { run(0, area); }};
    for (const int end = first + count; first < end; first += kMaxGroups) {
      submit(engine_, submission, {0, first, 1, std::min(end - first, kMaxGroups)});
    }
    return;
  }
  const glsl::Fold& fold = call_.fold;
  const int end = std::min((first + count) * kStripRows, call_.lines);
  for (int row = first * kStripRows; row < end;) {
    const int page = row / fold.height;
    const int rows = std::min(end, (page + 1) * fold.height) - row;
    submit(engine_, {call_.work, kStripRows, [this, page](const gl::Area& area) { run(page, area); }},
           {0, fold.top + row % fold.height, fold.width, rows});
    row += rows;
  }
}

void BoundDraw::run_start() { run(0, {0, call_.computes ? 0 : call_.fold.top, 2, 1}); }

bool BoundDraw::writes() {
  const gl::Texture& texture = *targets_[0].texture;
  // A result can equal one mark, but not both.
  for (const float mark : {-13'440.0F, 0.15625F}) {
    const std::vector marks(std::size_t{4} * call_.fold.width, mark);
    std::vector<float> found(marks.size());
    engine_.context.upload(texture, 0, call_.fold.top, 1, marks.data());
    run_start();
    engine_.context.download(texture, 0, call_.fold.top, 1, found.data());
    if (!std::equal(marks.begin(), marks.begin() + 4, found.begin())) return true;
  }
  return false;
}

bool BoundDraw::loops_more_than(int iterations) {
  const ScopedValue probing{trial_, glsl::Trial{.allowed_iterations = iterations}};
  const glsl::Fold& fold = call_.fold;
  for (int page = 0; page < fold.pages; ++page) {
    const gl::Area area{0, fold.top, fold.width, std::min(call_.lines - page * fold.height, fold.height)};
    if (engine_.context.any_fragment_survives(piece(page, area))) return true;
  }
  return false;
}

void BoundDraw::run_trial(const glsl::Trial& trial) {
  const ScopedValue trying{trial_, trial};
  run_whole();
}

void BoundDraw::poison_outputs() {
  for (const gl::Target& target : targets_) engine_.context.poison(*target.texture);
}

gl::Draw BoundDraw::piece(int page, const gl::Area& area) {
  const glsl::Fold& fold = call_.fold;
  for (gl::Target& target : targets_) target.first_layer = page * call_.planes;
  const int first = call_.computes ? area.y * glsl::kGroupSize : (page * fold.height - fold.top) * fold.width;
  call_.uniforms.back() = glsl::page_uniform(first, trial_);
  return {call_.program.get(), textures_, call_.uniforms, targets_, area};
}

}  // namespace fragflow
