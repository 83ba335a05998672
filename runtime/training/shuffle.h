#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

namespace fragflow {

/// The indices of `count` examples: in order, or with a seed shuffled. `std::shuffle` differs between libraries.
inline std::vector<int> example_order(int count, std::optional<std::uint64_t> seed = {}) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (!seed) return order;
  std::mt19937_64 random{*seed};
  for (int i = count - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1U)]);
  return order;
}

}  // namespace fragflow
