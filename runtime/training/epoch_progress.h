#pragma once

#include <chrono>
#include <iosfwd>
#include <string>

#include "fragflow/fit.h"

namespace fragflow {

/// On a terminal, one line that is written over as an epoch goes on. In a log, a line now and then, and one at the end.
class EpochProgress {
 public:
  /// With a null `out` it shows nothing.
  EpochProgress(std::ostream* out, std::string title, int examples);

  /// Whether it is time to `show` again. Reading the scores waits for the GPU, so that is rare.
  bool is_due() const;
  void show(int done, const Scores& scores);
  void finish(const Scores& scores);

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe(int done, const Scores& scores);

  std::ostream* out_;
  bool is_terminal_;
  std::string title_;
  int examples_;
  int done_ = 0;
  double rate_ = 0;
  std::size_t width_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace fragflow
