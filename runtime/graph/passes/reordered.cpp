#include "runtime/graph/passes/reordered.h"

#include <algorithm>
#include <cstdint>

#include "base/shapes.h"
#include "fragflow/shaping.h"

namespace fragflow {
namespace {

/// Axes before and after a reshape that hold the same elements. Those of length 1 are left out.
struct ReshapedRun {
  std::vector<int> stored{};
  std::vector<int> target{};
};

std::vector<ReshapedRun> reshaped_runs(const Reordered& x, const Shape& target) {
  const Shape shape = x.shape();
  std::vector<ReshapedRun> runs;
  std::int64_t before = 1;
  std::int64_t after = 1;
  for (int from = 0, to = 0; before < shape.elements() || after < before;) {
    if (before == after && (runs.empty() || !runs.back().stored.empty())) runs.emplace_back();
    if (before <= after) {
      if (shape[from] > 1) runs.back().stored.push_back(x.order[from]);
      before *= shape[from++];
    } else {
      if (target[to] > 1) runs.back().target.push_back(to);
      after *= target[to++];
    }
  }
  return runs;
}

/// The axes of length 1, and then those of each run.
std::vector<int> axes_by_run(const Shape& shape, const std::vector<ReshapedRun>& runs,
                             std::vector<int> ReshapedRun::*side) {
  std::vector<int> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) axes.push_back(axis);
  }
  for (const ReshapedRun& run : runs) axes.insert(axes.end(), (run.*side).begin(), (run.*side).end());
  return axes;
}

}  // namespace

Shape Reordered::shape() const {
  std::vector<int> lengths = order;
  for (int& axis : lengths) axis = stored.shape()[axis];
  return lengths;
}

bool Reordered::is_in_order() const {
  std::vector<int> long_axes = order;
  std::erase_if(long_axes, [&](int axis) { return stored.shape()[axis] == 1; });
  return std::ranges::is_sorted(long_axes);
}

Tensor Reordered::tensor() const {
  if (!is_in_order()) return transpose(stored, order);
  return stored.shape() == shape() ? stored : reshape(stored, shape());
}

Reordered Reordered::transposed(const std::vector<int>& perm) const {
  Reordered result{stored};
  for (const int axis : perm) result.order.push_back(order[normalize_axis("perm", axis, stored.rank())]);
  return result;
}

std::optional<Reordered> Reordered::reshaped(const Shape& target, std::optional<int> last) const {
  if (target.elements() == 0) return {};
  std::vector<ReshapedRun> runs = reshaped_runs(*this, target);
  std::vector<ReshapedRun> as_stored = runs;
  std::ranges::sort(as_stored, {}, &ReshapedRun::stored);
  Reordered source{stored, axes_by_run(stored.shape(), as_stored, &ReshapedRun::stored)};
  if (source.is_in_order()) {
    runs = as_stored;
  } else {
    const auto moved = std::ranges::find(runs, std::vector{last.value_or(-1)}, &ReshapedRun::target);
    if (moved == runs.end()) return {};
    std::rotate(moved, moved + 1, runs.end());
    source.order = axes_by_run(stored.shape(), runs, &ReshapedRun::stored);
  }
  std::vector<int> lengths;
  std::vector<int> places(target.rank());
  for (const int axis : axes_by_run(target, runs, &ReshapedRun::target)) {
    places[axis] = static_cast<int>(lengths.size());
    lengths.push_back(target[axis]);
  }
  return Reordered{reshape(source.is_in_order() ? stored : source.tensor(), lengths), places};
}

}  // namespace fragflow
