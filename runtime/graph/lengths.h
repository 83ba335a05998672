#pragma once

#include <any>
#include <functional>
#include <vector>

#include "base/shapes.h"
#include "runtime/core/op_def.h"

// Shape arithmetic for traced code in which some lengths are unknown. It costs nothing in a run.

namespace fragflow {

/// A length that is known now, or else will be in each run.
class Length {
 public:
  Length(int known) : known_{known} {}
  /// That of an axis of `x`.
  Length(const Tensor& x, int axis);

  /// The value of an int32 scalar.
  explicit Length(Tensor value) : value_{std::move(value)} {}

  /// The length, or `kUnknownLength`.
  int known() const { return value_.defined() ? kUnknownLength : known_; }
  /// The length as an int32 scalar, of the backend of `sibling`.
  Tensor tensor(const Tensor& sibling) const;

  friend Length operator+(const Length& a, const Length& b);
  friend Length operator-(const Length& a, const Length& b);
  friend Length operator*(const Length& a, const Length& b);
  /// It rounds down.
  friend Length operator/(const Length& a, const Length& b);
  friend Length shorter(const Length& a, const Length& b);
  friend Length longer(const Length& a, const Length& b);

 private:
  int known_ = 0;
  Tensor value_{};
};
using Lengths = std::vector<Length>;

/// Those of axes `first` up to, but without, `last`; by default, of all.
Lengths lengths_of(const Tensor& x, int first = 0, int last = kMaxRank);

/// Applies an op whose attrs hold a shape or a size, which `attrs_for` puts there.
Tensor apply_sized(const OpDef& op, const Tensors& inputs, const Lengths& lengths,
                   std::function<std::any(const Shape&)> attrs_for);

Tensor reshape_to(const Tensor& x, const Lengths& lengths);
Tensor expand_to(const Tensor& x, const Lengths& lengths);
/// Repeats each position of an axis that is not the last.
Tensor repeat_positions(const Tensor& x, int axis, int times);

/// The `Composite::source` of what `apply_sized` leaves for later. The node's last input is the vector of lengths: the
/// op's shape or size, or for a slice the starts and then the sizes on some axes after the first.
struct SizedCall {
  const OpDef* op;
  /// With `kUnknownLength` in them.
  std::any attrs;
};
/// That of a node which gives its input's shape as a vector.
struct ShapeQuery {};

}  // namespace fragflow
