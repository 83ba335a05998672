#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/shapes.h"

namespace fragflow {

/// Goes through the transpose of an array in row-major order, and tells where each element lies in the array itself.
/// A reader uses it to transpose a filter as it decodes it, without a second copy.
class TransposedPlaces {
 public:
  /// `order` is as for `transpose`, but an empty one keeps the axes as they are.
  TransposedPlaces(const Shape& shape, const std::vector<int>& order) {
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      axes_.push_back({shape[*axis], span_of(shape, *axis + 1, shape.rank())});
    }
  }

  /// The row-major index of the next element.
  std::size_t next() {
    const std::int64_t place = place_;
    if (axes_.empty()) ++place_;
    for (Axis& axis : axes_) {
      place_ += axis.stride;
      if (++axis.position < axis.length) break;
      place_ -= axis.stride * axis.length;
      axis.position = 0;
    }
    return place;
  }

 private:
  struct Axis {
    int length;
    std::int64_t stride;
    int position = 0;
  };

  /// The transpose's axes, the innermost first.
  std::vector<Axis> axes_;
  std::int64_t place_ = 0;
};

/// The shape of that transpose.
inline Shape shape_in_order(const Shape& shape, const std::vector<int>& order) {
  Shape result = shape;
  for (int axis = 0; axis < std::ssize(order); ++axis) result[axis] = shape[order[axis]];
  return result;
}

}  // namespace fragflow
