/// @file
/// Indexing a tensor as NumPy does.
///
/// NumPy's `x[1:5, ..., None, ::-1]` is, after `using namespace indexing`,
///
///     x[{Slice{1, 5}, ellipsis, new_axis, Slice{.step = -1}}]

#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <variant>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
/// What goes between a tensor's brackets.
namespace fragflow::indexing {

/// `start:stop:step`. A negative end counts from the end of the axis, and one beyond the axis stops there.
struct Slice {
  std::optional<int> start{};  ///< By default, where the axis starts in the step's direction.
  std::optional<int> stop{};   ///< The position to stop before. By default it runs to the edge.
  int step = 1;                ///< Anything but 0.
};

/// The entries that take no axis of their own.
enum class Marker { ellipsis, new_axis };
inline constexpr Marker ellipsis = Marker::ellipsis;  ///< As many whole axes as it takes.
inline constexpr Marker new_axis = Marker::new_axis;  ///< Inserts an axis of length 1.

/// One entry between the brackets.
class Index {
 public:
  /// The four forms.
  using Value = std::variant<std::int64_t, Slice, Marker, Tensor>;

  /// Takes one position, and drops the axis. A negative one counts from the end.
  template <std::integral T>
  requires(!std::same_as<T, bool>) Index(T position) : value_{static_cast<std::int64_t>(position)} {}
  /// Takes a range of positions.
  Index(const Slice& slice) : value_{slice} {}
  /// `ellipsis` or `new_axis`.
  Index(Marker marker) : value_{marker} {}
  /// Positions as int32, of which one out of range gives zeros. Or a bool mask, which waits for the GPU.
  Index(const Tensor& tensor) : value_{tensor} {}

  /// What it holds.
  const Value& value() const noexcept { return value_; }

 private:
  Value value_;
};

}  // namespace fragflow::indexing
FRAGFLOW_API_END
