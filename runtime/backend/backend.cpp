#include "fragflow/backend.h"

#include <algorithm>
#include <utility>

#include "base/scoped_value.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {

Backend::Backend(const BackendOptions& options) : engine_{std::make_shared<Engine>(options)} {}

Backend::Scope::Scope(const Backend& backend) : engine_{backend.engine_} { Engine::of(backend).enter(); }

Backend::Scope::~Scope() { engine_->leave(); }

void Backend::set_seed(std::uint64_t seed) const {
  const std::lock_guard lock{Engine::of(*this).mutex};
  engine_->seed = seed;
}

void Backend::finish() const {
  const Scope scope{*this};
  engine_->context.finish();
}

void Backend::free_idle_textures() const {
  const Scope scope{*this};  // Its end deletes them.
  engine_->pool.free_idle();
}

std::vector<ProgramTime> Backend::profile(const std::function<void()>& work) const {
  const Scope scope{*this};
  finish();
  std::vector<ProgramTime> times;
  const ScopedValue profiling{engine_->profile, &times};
  work();
  std::sort(times.begin(), times.end(), [](const auto& a, const auto& b) { return a.milliseconds > b.milliseconds; });
  return times;
}

const DeviceInfo& Backend::device() const { return Engine::of(*this).context.capabilities().device; }

Statistics Backend::statistics() const {
  const std::lock_guard lock{Engine::of(*this).mutex};
  Statistics statistics = engine_->counts;
  engine_->pool.report(statistics);
  engine_->programs.report(statistics);
  return statistics;
}

const Tuning& tuning_of(const Tensor& tensor) { return Engine::of(tensor.backend()).tuning; }

std::uint64_t next_seed(const Backend& backend) {
  Engine& engine = Engine::of(backend);
  const std::lock_guard lock{engine.mutex};
  // An odd step near 2^64 / phi keeps the sequence away from the small seeds that people choose.
  return engine.seed += 0x9e3779b97f4a7c15;
}

std::uint64_t seed_state(const Backend& backend) {
  const std::lock_guard lock{Engine::of(backend).mutex};
  return Engine::of(backend).seed;
}

}  // namespace fragflow
