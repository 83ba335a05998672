#include "runtime/formats/common/axes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/shapes.h"
#include "fragflow/shaping.h"
#include "runtime/ops/moving.h"

namespace fragflow {

std::vector<int> numbers_below(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<int> axes_from(int first, const Tensor& x) {
  std::vector<int> axes(std::max(x.rank() - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> inverted_order(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Tensor ending_at_axis(const Tensor& x, int axis, int rank) {
  const int appended = rank - 1 - normalize_axis("axis", axis, rank);
  return appended == 0 ? x : reshape(x, join_shapes({x.shape(), std::vector<int>(appended, 1)}));
}

Tensor swapped_with_last(const Tensor& x, int axis) {
  axis = normalize_axis("axis", axis, x.rank());
  if (axis == x.rank() - 1) return x;
  std::vector<int> order = numbers_below(x.rank());
  std::swap(order[axis], order.back());
  return transpose(x, order);
}

Tensor with_axis_moved(const Tensor& x, int from, int to) {
  from = normalize_axis("axis", from, x.rank());
  to = normalize_axis("axis", to, x.rank());
  if (from == to) return x;
  std::vector<int> order = numbers_below(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Tensor cut_or_padded(const Tensor& x, int axis, int length) {
  const int kept = std::min(x.shape()[axis], length);
  return pad_axis(slice_axis(x, axis, 0, kept), axis, 0, length - kept);
}

}  // namespace fragflow
