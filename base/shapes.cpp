#include "base/shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <ostream>

#include "base/errors.h"

namespace fragflow {

std::int64_t Shape::elements() const noexcept {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  std::int64_t product = 1;
  for (const int length : dims_) {
    // Two factors below 2^31 cannot overflow, which spares nearly all shapes the division.
    const std::int64_t magnitude = std::abs(product);
    const bool overflows = magnitude >> 31 != 0 && length != 0 && magnitude > kLargest / std::abs(std::int64_t{length});
    product = overflows ? kLargest : product * length;
  }
  return product;
}

std::size_t Shape::index_of(int axis) const {
  if (axis < -rank() || axis >= rank()) throw invalid_argument("shape {} has no axis {}", *this, axis);
  return axis < 0 ? axis + rank() : axis;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape.dims(), ",")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

int checked_length(std::string_view name, std::int64_t length) {
  if (length > kMaxElements)
    throw resource_exhausted("{} would be {}, past the limit of {}", name, length, kMaxElements);
  if (length < -kMaxElements) throw invalid_argument("{} would be {}, expected 0 or more", name, length);
  return static_cast<int>(length);
}

bool is_known(const Shape& shape) { return std::ranges::count(shape, kUnknownLength) == 0; }

bool shapes_match(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, lengths_match); }

Shape common_shape(const Shape& a, const Shape& b) {
  if (!shapes_match(a, b)) throw invalid_argument("the shapes {} and {} do not match", a, b);
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) common[axis] = std::max(a[axis], b[axis]);
  return common;
}

int derived_length(std::string_view name, int source, std::int64_t length) {
  return source == kUnknownLength ? source : checked_length(name, length);
}

void check_shape(std::string_view name, const Shape& shape) {
  if (shape.rank() > kMaxRank) {
    throw resource_exhausted("{} has rank {}, past the limit of {}", name, shape.rank(), kMaxRank);
  }
  if (std::ranges::any_of(shape, [](int length) { return length < 0; }))
    throw invalid_argument("{} is {}, expected no negative length", name, shape);
  check_elements(name, shape);
}

void check_elements(std::string_view name, const Shape& shape) {
  // Zeros count as ones, so that no part of an empty tensor's shape overflows either.
  std::int64_t product = 1;
  for (const int length : shape) product = std::min(product * std::max(length, 1), kMaxElements + 1);
  if (product > kMaxElements)
    throw resource_exhausted("{} is {}, past the limit of {} elements", name, shape, kMaxElements);
}

int span_of(const Shape& shape, int first, int last) {
  std::int64_t product = 1;
  for (int axis = first; axis < last; ++axis) {
    if (shape[axis] == kUnknownLength) return kUnknownLength;
    product = checked_length("the number of elements", product * shape[axis]);
  }
  return static_cast<int>(product);
}

Shape coordinates_of(std::int64_t index, const Shape& shape) {
  Shape coordinates = shape;
  for (int axis = shape.rank() - 1; axis >= 0; index /= shape[axis--]) {
    coordinates[axis] = static_cast<int>(index % shape[axis]);
  }
  return coordinates;
}

int normalize_axis(std::string_view name, int axis, int rank) {
  if (rank == 0) throw invalid_argument("{} is {}, but a scalar has no axes", name, axis);
  if (axis < -rank || axis >= rank) throw invalid_argument("{} is {}, expected {} to {}", name, axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = with_rank(a, b.rank());
  for (int axis = -b.rank(); axis < 0; ++axis) {
    if (b[axis] == 1) continue;
    if (result[axis] == 1 || result[axis] == kUnknownLength) result[axis] = b[axis];
    if (!lengths_match(b[axis], result[axis])) throw invalid_argument("shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

void expect_broadcast(std::string_view name, const Shape& shape, const Shape& target) {
  const auto fits = [](int length, int wanted) { return length == 1 || lengths_match(length, wanted); };
  if (shape.rank() > target.rank() || !std::equal(shape.begin(), shape.end(), target.end() - shape.rank(), fits)) {
    throw invalid_argument("{} has shape {}, expected one that broadcasts to {}", name, shape, target);
  }
}

Shape with_rank(const Shape& shape, int rank) {
  std::vector<int> dims(std::max(rank, shape.rank()), 1);
  std::copy_backward(shape.begin(), shape.end(), dims.end());
  return dims;
}

Shape axes_of(const Shape& shape, int first, int last) {
  return std::vector<int>(shape.begin() + std::min(first, shape.rank()), shape.begin() + std::min(last, shape.rank()));
}

Shape join_shapes(std::initializer_list<Shape> parts) {
  std::vector<int> lengths;
  for (const Shape& part : parts) lengths.insert(lengths.end(), part.begin(), part.end());
  return lengths;
}

Shape resolve_shape(std::string_view name, const Shape& requested, const Shape& old) {
  std::vector<int> lengths = requested.dims();
  const auto open = std::find(lengths.begin(), lengths.end(), -1);
  if (open != lengths.end()) *open = 1;
  if (std::any_of(lengths.begin(), lengths.end(), [](int length) { return length < 0; })) {
    throw invalid_argument("{} is {}, expected no negative length but one -1", name, requested);
  }
  if (open != lengths.end()) {
    const std::int64_t known = Shape{lengths}.elements();
    if (known == 0) throw invalid_argument("{} is {}, whose -1 could be any length", name, requested);
    *open = checked_length("the open length", old.elements() / known);
  }
  if (Shape{lengths}.elements() != old.elements()) {
    throw invalid_argument("{} is {}, expected the {} elements of {}", name, requested, old.elements(), old);
  }
  return lengths;
}

}  // namespace fragflow
