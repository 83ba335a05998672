#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "fragflow/shape.h"

namespace fragflow {

/// `count / divisor` rounded up, for `count >= 0`. It cannot overflow.
template <typename Int>
constexpr Int ceil_div(Int count, std::type_identity_t<Int> divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

/// The texels that hold `values` neighbours of the last axis.
constexpr int texels_for(int values) { return ceil_div(values, 4); }

/// A length that a traced model learns only when it runs, such as its batch size.
inline constexpr int kUnknownLength = -1;

/// Whether no length is unknown.
bool is_known(const Shape& shape);

/// Whether two lengths or shapes can turn out equal.
constexpr bool lengths_match(int a, int b) { return a == b || a == kUnknownLength || b == kUnknownLength; }
bool shapes_match(const Shape& a, const Shape& b);

/// All that two matching shapes say together. Throws if they do not match.
Shape common_shape(const Shape& a, const Shape& b);

/// `checked_length` of a value that was worked out from `source`, and so is unknown if that is.
int derived_length(std::string_view name, int source, std::int64_t length);

/// A length that was worked out in 64 bits, as an int. Throws `resource_exhausted` past `kMaxElements`.
int checked_length(std::string_view name, std::int64_t length);

/// Throws unless a tensor can have this shape: no negative length, and within `kMaxRank` and `kMaxElements`.
void check_shape(std::string_view name, const Shape& shape);
/// Throws if the shape is past `kMaxElements` whatever its unknown lengths turn out to be.
void check_elements(std::string_view name, const Shape& shape);

/// The product of the lengths of axes `first` up to, but without, `last`. It is unknown if one of them is.
int span_of(const Shape& shape, int first, int last);

/// The coordinates of the element with this row-major index, as a list that can be formatted.
Shape coordinates_of(std::int64_t index, const Shape& shape);

/// An axis as an index from 0. Throws unless `-rank <= axis < rank`.
int normalize_axis(std::string_view name, int axis, int rank);

/// The shape that both broadcast to, by NumPy's rule. Throws, naming both, if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Throws unless `shape` broadcasts to `target`.
void expect_broadcast(std::string_view name, const Shape& shape, const Shape& target);

/// The shape with another length on one axis.
inline Shape with_length(Shape shape, int axis, int length) {
  shape[axis] = length;
  return shape;
}

/// The shape with unit axes put in front, up to `rank`.
Shape with_rank(const Shape& shape, int rank);

/// Axes `first` up to, but without, `last`; by default up to the end.
Shape axes_of(const Shape& shape, int first, int last = kMaxRank);

/// The axes of all parts, in order.
Shape join_shapes(std::initializer_list<Shape> parts);

/// A shape with the elements of `old`, whose -1, if it has one, is worked out. Throws if there is none.
Shape resolve_shape(std::string_view name, const Shape& requested, const Shape& old);

}  // namespace fragflow
