#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/bench/workloads.h"

namespace fragflow::tools {

/// How a candidate tuning did against the best so far.
struct Verdict {
  /// The geometric mean over the workloads.
  double speed_up = 0;
  /// If not empty, why it must not be used.
  std::string fault{};
};

/// Runs the tuning workloads on a backend, under one tuning after another. It needs a scope.
class Trials {
 public:
  /// Sizes the workloads for the device under `start`. Results are held to those under `trusted`.
  /// `seconds` is about how long each is timed.
  Trials(const Backend& backend, const Tuning& start, const Tuning& trusted, double seconds);

  /// Checks the candidate's results, and times the two tunings alternately.
  Verdict compare(const Tuning& best, const Tuning& candidate, Bearing bearing);

  /// The work that a matrix product does in a second, in the units of `Tuning::work_per_submission`.
  double work_per_second(const Tuning& tuning) const;

 private:
  struct Trial {
    Workload workload;
    Bearing kind;
    int scale = 1;
  };

  /// On the values that follow from `seed_`.
  TimedJob prepare(const Trial& trial, const Tuning& tuning) const;
  double seconds_under(const Tuning& tuning, const TimedJob& job) const;

  Backend backend_;
  Tuning trusted_;
  double seconds_;
  std::uint64_t seed_ = 0;
  std::vector<Trial> trials_;
};

}  // namespace fragflow::tools
