#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>
#include <vector>

namespace fragflow::tools {

/// There must be some values.
inline double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The seconds that `work` takes: the median of that many runs.
inline double seconds_of(const std::function<void()>& work, int runs = 1) {
  std::vector<double> times(runs);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  }
  return median_of(std::move(times));
}

}  // namespace fragflow::tools
