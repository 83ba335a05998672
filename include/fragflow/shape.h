/// @file
/// The shape of a tensor.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 8;
/// The most elements that a tensor can have: shaders index with 32-bit integers.
inline constexpr std::int64_t kMaxElements = 2'147'483'647;

/// The length of each axis, outermost first. A scalar's shape is `{}`.
class Shape {
 public:
  /// A scalar's shape.
  Shape() = default;
  /// Any lengths make a shape; the op that takes it checks them.
  Shape(std::initializer_list<int> dims) : dims_{dims} {}
  /// From a vector of lengths.
  Shape(std::vector<int> dims) : dims_{std::move(dims)} {}

  /// The number of axes.
  int rank() const noexcept { return static_cast<int>(dims_.size()); }
  /// The product of the lengths. It stops at the largest int64 instead of overflowing.
  std::int64_t elements() const noexcept;
  /// The length of an axis; a negative one counts from the end. Throws if there is no such axis.
  int operator[](int axis) const { return dims_[index_of(axis)]; }
  /// The length of an axis, to be changed.
  int& operator[](int axis) { return dims_[index_of(axis)]; }
  /// All the lengths.
  const std::vector<int>& dims() const noexcept { return dims_; }

  /// The start of the lengths, as a range.
  auto begin() const noexcept { return dims_.begin(); }
  /// The end of that range.
  auto end() const noexcept { return dims_.end(); }
  /// Whether the ranks and all lengths are equal.
  bool operator==(const Shape&) const = default;

 private:
  std::size_t index_of(int axis) const;

  std::vector<int> dims_;
};

/// The shape as "[2,3]".
std::string to_string(const Shape& shape);
/// Writes `to_string(shape)`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace fragflow
FRAGFLOW_API_END
