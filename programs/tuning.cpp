#include "programs/tuning.h"

#include <algorithm>
#include <bit>

#include "base/shapes.h"

namespace fragflow {

std::optional<Tuning> smaller_tuning(const Tuning& tuning) {
  Tuning smaller = tuning;
  for (Blocking* kind : {&smaller.products, &smaller.windows, &smaller.light}) {
    *kind = {kind->stage, ceil_div(kind->block, 2)};
  }
  smaller.heavy_block = ceil_div(std::min(tuning.heavy_block, tuning.products.block), 2);
  smaller.sides = smaller.columns = 1;
  smaller.fours = smaller.winograd = false;
  return smaller == tuning ? std::nullopt : std::optional{smaller};
}

Split split_steps(const Tuning& tuning, std::int64_t fragments, int steps, int max_steps) {
  if (steps == 0) return {};
  const std::int64_t to_fill = ceil_div<std::int64_t>(tuning.busy_fragments, std::max<std::int64_t>(fragments, 1));
  const auto wanted = static_cast<int>(std::min<std::int64_t>(to_fill, steps / tuning.min_split_steps));
  const int steps_per_part = ceil_div(steps, std::max({1, wanted, ceil_div(steps, max_steps)}));
  return {.parts = ceil_div(steps, steps_per_part), .steps_per_part = steps_per_part};
}

Split split_long_sum(const Tuning& tuning, std::int64_t fragments, int steps, std::int64_t outputs,
                     std::int64_t inputs) {
  const std::int64_t affordable_parts = std::max<std::int64_t>(1, inputs / std::max<std::int64_t>(4 * outputs, 1));
  const auto max_steps =
      std::clamp<std::int64_t>(ceil_div<std::int64_t>(steps, affordable_parts), tuning.cached_steps, kMaxSummedSteps);
  return split_steps(tuning, fragments, steps, static_cast<int>(max_steps));
}

int block_for(const Blocking& kind, int length) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(length, kind.block))));
}

}  // namespace fragflow
