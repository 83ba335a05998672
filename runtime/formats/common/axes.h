#pragma once

#include <vector>

#include "fragflow/tensor.h"

// Lists of axes, and the ways in which foreign ops rearrange axes. An axis may count from the end.

namespace fragflow {

/// 0, 1, ... `count - 1`.
std::vector<int> numbers_below(int count);
/// The axes of `x` from `first` on.
std::vector<int> axes_from(int first, const Tensor& x);
/// The order of axes that undoes a transpose by `order`.
std::vector<int> inverted_order(const std::vector<int>& order);

/// `x` with unit axes appended, so that its last axis lands on `axis` when it broadcasts to `rank` axes.
Tensor ending_at_axis(const Tensor& x, int axis, int rank);
/// `x` with `axis` and its last axis swapped. It is its own inverse.
Tensor swapped_with_last(const Tensor& x, int axis);
/// `x` with its axis `from` taken out, and put in at `to`.
Tensor with_axis_moved(const Tensor& x, int from, int to);
/// `x` with the end of one axis cut off, or padded with zeros, so that the axis has this length.
Tensor cut_or_padded(const Tensor& x, int axis, int length);

}  // namespace fragflow
