#include "runtime/backend/width.h"

#include <algorithm>
#include <cmath>

#include "runtime/backend/storage.h"

namespace fragflow {

Width result_width(WidthRule rule, std::span<const Tensor> inputs) {
  Width widest = Width::half;
  Width of_largest = Width::full;
  std::int64_t largest = -1;
  for (const Tensor& input : inputs) {
    if (!input.defined() || input.dtype() == DType::int32 || input.dtype() == DType::boolean) continue;
    const Width width = TensorData::of(input).width;
    const std::int64_t elements = input.elements();
    widest = std::max(widest, width);
    if (elements >= largest) of_largest = elements > largest ? width : std::max(of_largest, width);
    largest = std::max(largest, elements);
  }
  if (widest == Width::pinned) return widest;
  const Width own = rule == WidthRule::narrows   ? Width::half
                    : rule == WidthRule::widens  ? Width::full
                    : rule == WidthRule::follows ? of_largest
                                                 : std::max(widest, of_largest);
  return std::max(own, running_op().width);
}

Width width_of_values(std::span<const float> values) {
  constexpr float kLargestWhole = 2048;
  const auto is_large = [](float value) { return std::abs(value) > kLargestWhole && std::isfinite(value); };
  return std::ranges::any_of(values, is_large) ? Width::full : Width::half;
}

RunningOp& running_op() {
  thread_local RunningOp op;
  return op;
}

}  // namespace fragflow
