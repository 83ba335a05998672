#pragma once

#include <cstdint>
#include <span>

#include "fragflow/tensor.h"

// The one rule for precision. Under `Precision::full` widths change nothing.

namespace fragflow {

/// The bits that a float tensor has under `Precision::half`.
enum class Width : std::uint8_t {
  half,
  full,
  pinned,  ///< Full, as is all that is computed from it, whatever the op.
};

/// How an op's result takes its width from the float inputs.
enum class WidthRule : std::uint8_t {
  keeps,    ///< That of the widest, and full if there is none. For ops that move or pick values.
  follows,  ///< That of the widest among the largest: a bias or a statistic that is broadcast does not count.
  narrows,  ///< Half. For products, whose results are most of a network's memory.
  widens,   ///< Full. For sums, and whatever else soon leaves the range of a half float.
};

Width result_width(WidthRule rule, std::span<const Tensor> inputs);

/// The width for numbers that a user gives: full if one is past 2,048, where half floats begin to miss whole numbers.
Width width_of_values(std::span<const float> values);

/// The op that this thread is inside of. Nothing that it computes on the way is narrower than its result.
struct RunningOp {
  int depth = 0;  ///< How many ops are running, one within another.
  Width width = Width::half;
};
RunningOp& running_op();

}  // namespace fragflow
