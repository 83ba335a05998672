#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "fragflow/tensor.h"

namespace samples {

/// Shows how training goes: redrawn in place on a terminal, and as a line every few seconds in a log.
class ProgressBar {
 public:
  /// Each step takes `batch_size` of the `items`, such as "images". A resumed run starts at `first_step`.
  ProgressBar(std::int64_t steps, int batch_size, std::string items, std::int64_t first_step = 0);

  /// Counts a step. Only when it is time to draw does it read the loss, and so wait for the GPU.
  void step(const fragflow::Tensor& loss);

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t steps_;
  int batch_size_;
  std::string items_;
  std::int64_t first_step_;
  std::int64_t step_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_ = start_;
};

}  // namespace samples
