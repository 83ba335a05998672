#include "tools/bench/timing.h"

#include <algorithm>

#include "tools/stopwatch.h"

namespace fragflow::tools {

double seconds_per_run(const Backend& backend, const TimedJob& job, double budget) {
  constexpr int kRounds = 5;
  // Each result outlives the next run, or all would draw into one texture, and a tiling driver would merge them.
  Tensor result;
  const auto time_rounds = [&](int rounds, int runs) {
    const auto round = [&] {
      for (int run = 0; run < runs; ++run) result = job.run();
      backend.finish();
    };
    return seconds_of(round, rounds) / runs;
  };
  time_rounds(1, 2);
  return time_rounds(kRounds, static_cast<int>(std::clamp(budget / kRounds / time_rounds(1, 1), 1.0, 1000.0)));
}

}  // namespace fragflow::tools
