#include "tools/tune/trials.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "fragflow/testing.h"
#include "runtime/backend/engine.h"
#include "tools/bench/timing.h"

namespace fragflow::tools {
namespace {

/// A run this long is no longer mostly the cost of its draws.
constexpr double kLongEnoughRun = 1.5e-3;
constexpr int kLargestScale = 256;

/// Sums cancel, so each error is measured against the largest value.
Tolerance tolerance_for(const Tensor& expected) {
  const auto [least, most] = std::ranges::minmax(expected.to_vector());
  const double share = expected.backend().device().precision == Precision::half ? 4e-3 : 1e-4;
  return {.rtol = 0, .atol = share * std::max(-least, most)};
}

}  // namespace

Trials::Trials(const Backend& backend, const Tuning& start, const Tuning& trusted, double seconds)
    : backend_{backend}, trusted_{trusted}, seconds_{seconds} {
  for (const Bearing kind : {Bearing::products, Bearing::windows, Bearing::light}) {
    for (Workload& workload : tuning_workloads(kind)) {
      Trial& trial = trials_.emplace_back(Trial{std::move(workload), kind});
      while (seconds > 0 && trial.scale < kLargestScale &&
             seconds_under(start, prepare(trial, start)) < kLongEnoughRun) {
        trial.scale *= 4;
      }
      const auto [least, most] = std::ranges::minmax(prepare(trial, trusted).run().to_vector());
      if (!(least < most) || !std::isfinite(most - least)) {
        throw device_error("{} gives no usable result to tune by; see what `fragflow selftest` says",
                           trial.workload.name);
      }
    }
  }
}

Verdict Trials::compare(const Tuning& best, const Tuning& candidate, Bearing bearing) try {
  double log_sum = 0;
  int count = 0;
  for (const Trial& trial : trials_) {
    if (bearing != Bearing::all && bearing != trial.kind) continue;
    // On new values, and first: a draw that does nothing must not find the right result in a recycled texture.
    ++seed_;
    const TimedJob new_job = prepare(trial, candidate);
    const Tensor result = new_job.run();
    const Tensor expected = prepare(trial, trusted_).run();
    if (!all_close(result, expected, tolerance_for(expected)))
      return {.fault = trial.workload.name + " comes out wrong"};
    const TimedJob old_job = prepare(trial, best);
    // Other work on the machine only ever adds time.
    double old_seconds = HUGE_VAL;
    double new_seconds = HUGE_VAL;
    for (int turn = 0; turn < 3; ++turn) {
      old_seconds = std::min(old_seconds, seconds_under(best, old_job));
      new_seconds = std::min(new_seconds, seconds_under(candidate, new_job));
    }
    log_sum += std::log(old_seconds / new_seconds);
    ++count;
  }
  return {std::exp(log_sum / count)};
} catch (const Error& error) {
  backend_.finish();  // It throws if the context is lost.
  return {.fault = error.what()};
}

double Trials::work_per_second(const Tuning& tuning) const {
  // A texel's multiply-add is eight operations.
  const TimedJob product = prepare(trials_.front(), tuning);
  return product.operations / 8 / seconds_under(tuning, product);
}

TimedJob Trials::prepare(const Trial& trial, const Tuning& tuning) const {
  Engine::of(backend_).tuning = tuning;
  backend_.set_seed(seed_);
  return trial.workload.prepare(backend_, trial.scale);
}

double Trials::seconds_under(const Tuning& tuning, const TimedJob& job) const {
  Engine::of(backend_).tuning = tuning;
  return seconds_per_run(backend_, job, seconds_);
}

}  // namespace fragflow::tools
