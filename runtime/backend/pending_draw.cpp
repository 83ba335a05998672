#include "runtime/backend/pending_draw.h"

#include <algorithm>

namespace fragflow {

PendingDraw::PendingDraw(Engine& engine, DrawCall call, Storages sources, const Storages& outputs)
    : engine_{engine}, call_{std::move(call)}, sources_{std::move(sources)} {
  for (const auto& output : outputs) outputs_.push_back({output, output->placement().layout, output->format()});
}

int PendingDraw::strips_left() const {
  const bool is_wanted = std::ranges::any_of(outputs_, [](const Output& output) { return !output.storage.expired(); });
  return is_wanted ? call_.strips() - drawn_ : 0;
}

// The shader writes all its outputs, wanted or not.
Storages PendingDraw::targets() const {
  Storages targets;
  for (const auto& [storage, layout, format] : outputs_) {
    if (targets.emplace_back(storage.lock()) != nullptr) continue;
    targets.back() = std::make_shared<Storage>(engine_, layout, format, Storage::Filling::draw);
  }
  return targets;
}

void PendingDraw::try_strips(int count) { BoundDraw{engine_, call_, sources_, targets()}.run_strips(0, count); }

void PendingDraw::draw_strips(int count) {
  const Storages outputs = targets();
  BoundDraw bound{engine_, call_, sources_, outputs};
  if (engine_.options.checked && drawn_ == 0) bound.poison_outputs();
  bound.run_strips(drawn_, count);
  drawn_ += count;
  if (drawn_ < call_.strips()) return;
  ++engine_.counts.draws;
  sources_.clear();
  for (const auto& output : outputs) output->pending = nullptr;
}

void complete(Storage& storage) {
  if (storage.pending == nullptr) return;
  // A chain may be as long as a loop of the model, so this does not recurse.
  std::vector path{storage.pending};
  while (!path.empty()) {
    PendingDraw& draw = *path.back();
    const auto first =
        std::ranges::find_if(draw.sources(), [](const auto& source) { return source->pending != nullptr; });
    if (first != draw.sources().end()) {
      path.push_back((*first)->pending);
    } else {
      draw.draw_strips(draw.strips_left());
      path.pop_back();
    }
  }
}

}  // namespace fragflow
