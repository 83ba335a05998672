#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace samples {

/// Prints the share of predictions that are right, and throws if it is below `least_percent`.
inline void report_accuracy(const std::vector<std::int32_t>& predictions, const std::vector<std::int32_t>& labels,
                            std::string_view items, double least_percent) {
  double right = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) right += predictions.at(i) == labels[i] ? 1 : 0;
  const double percent = 100 * right / static_cast<double>(labels.size());
  fmt::print("Accuracy on {} {}: {:.2f}%\n", labels.size(), items, percent);
  if (percent < least_percent) throw std::runtime_error{fmt::format("the accuracy is below {}%", least_percent)};
}

}  // namespace samples
