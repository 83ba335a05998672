#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ostream>

#include "base/errors.h"
#include "base/paths.h"
#include "programs/tuning_table.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/stored_tuning.h"
#include "runtime/backend/tuning_choice.h"
#include "tools/commands.h"
#include "tools/tune/search.h"

namespace fragflow::tools {
namespace {

/// About this many timings fit into a run, beside its compiling.
constexpr double kTimingsInARun = 3000;
/// How long a submission of a matrix product should take. A program that mostly fetches takes several times as long.
constexpr double kSubmissionSeconds = 0.04;

void show_progress(double share, std::ostream& out) {
  constexpr int kBarLength = 40;
  const std::string bar(static_cast<std::size_t>(share * kBarLength), '#');
  out << fmt::format("\r[{:<{}}] {:3.0f}%", bar, kBarLength, 100 * share) << std::flush;
}

std::string outcome_of(const Verdict& verdict) {
  return verdict.fault.empty() ? fmt::format("{:.2f}x", verdict.speed_up) : "refused: " + verdict.fault;
}

}  // namespace

void run_tune(const BackendOptions& options, double seconds, std::ostream& out, std::ostream& progress) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>{seconds};
  const Backend backend{options};
  const Backend::Scope scope{backend};
  const DeviceInfo& device = backend.device();
  const std::optional<std::filesystem::path> path = tuning_path(options, device);
  if (!path) throw invalid_argument("the user has no cache folder for the tuning, expected --cache-folder to name one");
  const auto fitted = [&](const Tuning& tuning) {
    return fitted_tuning(tuning, Engine::of(backend).context.capabilities(), options.stage);
  };
  // What no knob sets comes from the device's own row, as it will when the file is read.
  const TuningRow& own_row = row_for(device);
  const TuningRow& first_row = options.tuning.empty() ? own_row : row_named(options.tuning);
  Tuning start = own_row.tuning;
  for (const TuningKnob& knob : tuning_knobs()) knob.set(start, knob.get(first_row.tuning));

  show_progress(0, progress);
  Trials trials{backend, fitted(start), fitted(row_named("cautious").tuning), seconds / kTimingsInARun};
  if (!device.is_software) {
    const double bits = std::log2(trials.work_per_second(fitted(start)) * kSubmissionSeconds);
    start.work_per_submission = std::int64_t{1} << static_cast<int>(std::clamp(bits, 20.0, 34.0));
  }
  std::string log;
  int skipped = 0;
  const Judge judge = [&](const Tuning& best, const Tuning& candidate,
                          const TuningKnob& knob) -> std::optional<Verdict> {
    if (fitted(best) == fitted(candidate)) return {};
    if (std::chrono::steady_clock::now() > deadline) {
      ++skipped;
      return {};
    }
    const Verdict verdict = trials.compare(fitted(best), fitted(candidate), knob.bearing);
    log += fmt::format("{:<16}{:<10}{:<10}{}\n", knob.name, knob.label_in(best), knob.label_in(candidate),
                       outcome_of(verdict));
    return verdict;
  };
  const Tuning best = search_tuning(start, judge, [&](double share) { show_progress(share, progress); });
  const Verdict overall = trials.compare(fitted(start), fitted(best), Bearing::all);
  progress << '\n';

  print_device(device, out);
  out << fmt::format("\n{:<16}{:<10}{:<10}speed-up\n{}", "knob", "from", "to", log);
  if (skipped > 0) out << fmt::format("Time ran out before {} more; --seconds gives more of it.\n", skipped);
  if (!overall.fault.empty()) throw device_error("no tuning was stored: {}", overall.fault);
  save_tuning(*path, device, best);
  out << '\n';
  print_knobs(fitted(best), out);
  out << fmt::format("\nThat is {} the speed of the {} row. It is stored in {}\n", outcome_of(overall), first_row.name,
                     to_utf8(*path));
}

}  // namespace fragflow::tools
