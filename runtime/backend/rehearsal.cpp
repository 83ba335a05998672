#include "runtime/backend/rehearsal.h"

#include "base/scoped_value.h"
#include "fragflow/error.h"

namespace fragflow {
namespace {

/// Checked mode draws other shaders first, and a helper cannot know the device of an adopted context.
bool has_helpers(const Engine& engine) {
  return engine.tuning.takes_helpers && !engine.options.checked && !engine.options.adopt_context;
}

}  // namespace

void rehearse(Engine& engine, const std::function<void()>& work) {
  if (engine.queue != nullptr || (!engine.tuning.compiles_ahead && !has_helpers(engine))) return;
  Rehearsal rehearsal{engine};
  try {
    const ScopedValue rehearsing{engine.rehearsal, &rehearsal};
    const ScopedValue unrecorded{engine.tapes, {}};
    const ScopedValue same_seed{engine.seed, engine.seed};
    work();
  } catch (const RehearsalOver&) {  // What it has found so far still helps.
  } catch (const Error&) {
    return;  // The real run meets it again.
  }
  rehearsal.finish();
}

void Rehearsal::note(const glsl::Plan& plan, const Storages& sources, const Storages& outputs) {
  ProgramCache::Entry& entry = engine_.programs.find_or_start(plan);
  if (!seen_.insert(&entry).second) return;
  // Many more would push these out of the cache.
  if (seen_.size() > ProgramCache::kCapacity / 2) throw RehearsalOver{};
  if (!has_helpers(engine_)) return;
  const gl::ProgramSource* source = entry.program ? gl::Context::source_in_work(*entry.program) : nullptr;
  if (source == nullptr) return;
  FirstDraw& draw = draws_.emplace_back(FirstDraw{.source = *source, .drawn_layers = plan.block()});
  for (const auto& storage : sources) draw.inputs.push_back(storage->spec());
  for (const auto& storage : outputs) draw.outputs.push_back(storage->spec());
  entries_.push_back(&entry);
  specs_.push_back(plan.spec);
}

void Rehearsal::finish() {
  draw_with_helpers(engine_.context, engine_.options, draws_, [this](std::size_t index) {
    engine_.programs.finish(*entries_[index], specs_[index]);
    return entries_[index]->program.get();
  });
}

}  // namespace fragflow
