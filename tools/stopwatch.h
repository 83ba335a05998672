#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace fragflow::tools {

/// The seconds that `work` takes: the median of that many runs.
inline double seconds_of(const std::function<void()>& work, int runs = 1) {
  std::vector<double> times(runs);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  }
  std::sort(times.begin(), times.end());
  return (times[(runs - 1) / 2] + times[runs / 2]) / 2;
}

}  // namespace fragflow::tools
