#pragma once

#include "tools/bench/workloads.h"

namespace fragflow::tools {

/// The time of one run: the median of some rounds, which take about `budget` seconds together. A round's runs are
/// queued back to back, as a network's are.
double seconds_per_run(const Backend& backend, const TimedJob& job, double budget);

}  // namespace fragflow::tools
