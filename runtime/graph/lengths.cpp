#include "runtime/graph/lengths.h"

#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/core/apply.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/shaping.h"

namespace fragflow {

Length::Length(const Tensor& x, int axis) : known_{x.shape()[axis]} {
  if (known_ != kUnknownLength) return;
  const auto describe = [](const Tensors& in) {
    return Tensors{host_tensor(HostTensor::list(in[0].shape().dims()), in[0])};
  };
  const Tensor shape = once_shapes_are_known({"Shape", describe, ShapeQuery{}}, {x}, {{DType::int32, {x.rank()}}})[0];
  value_ = reshape(slice(shape, {normalize_axis("axis", axis, x.rank())}, {1}), {});
}

Tensor Length::tensor(const Tensor& sibling) const {
  return value_.defined() ? value_ : host_tensor(HostTensor::scalar(known_), sibling);
}

Length operator+(const Length& a, const Length& b) {
  if (a.value_.defined() || b.value_.defined()) return Length{a.tensor(b.value_) + b.tensor(a.value_)};
  return checked_length("a length", std::int64_t{a.known_} + b.known_);
}

Length operator-(const Length& a, const Length& b) { return a + b * -1; }

Length operator*(const Length& a, const Length& b) {
  if (a.value_.defined() || b.value_.defined()) return Length{a.tensor(b.value_) * b.tensor(a.value_)};
  return checked_length("a length", std::int64_t{a.known_} * b.known_);
}

Length operator/(const Length& a, const Length& b) {
  if (a.value_.defined() || b.value_.defined()) return Length{floor_divide(a.tensor(b.value_), b.tensor(a.value_))};
  if (b.known_ <= 0) throw invalid_argument("a length is divided by {}, expected 1 or more", b.known_);
  return a.known_ / b.known_ - (a.known_ % b.known_ < 0 ? 1 : 0);
}

Length shorter(const Length& a, const Length& b) {
  if (a.value_.defined() || b.value_.defined()) return Length{minimum(a.tensor(b.value_), b.tensor(a.value_))};
  return std::min(a.known_, b.known_);
}

Length longer(const Length& a, const Length& b) { return a + b - shorter(a, b); }

Lengths lengths_of(const Tensor& x, int first, int last) {
  Lengths lengths;
  for (int axis = first; axis < std::min(last, x.rank()); ++axis) lengths.emplace_back(x, axis);
  return lengths;
}

Tensor apply_sized(const OpDef& op, const Tensors& inputs, const Lengths& lengths,
                   std::function<std::any(const Shape&)> attrs_for) {
  std::vector<int> known;
  for (const Length& length : lengths) known.push_back(length.known());
  const std::any attrs = attrs_for(known);
  // This checks the arguments, and infers the type. If a length is unknown, nothing reads its node.
  const Tensor early = apply_op(op, inputs, attrs);
  if (is_known(known)) return early;

  Tensors scalars;
  for (const Length& length : lengths) scalars.push_back(length.tensor(inputs[0]));
  Tensors all = inputs;
  all.push_back(stack(scalars));
  const auto late = [&op, attrs_for = std::move(attrs_for)](Tensors in) {
    const Shape shape = host_values(in.back()).ints;
    in.pop_back();
    return apply_all(op, in, attrs_for(shape));
  };
  return once_shapes_are_known({std::string{op.name}, late, SizedCall{&op, attrs}}, all, {type_of(early)})[0];
}

Tensor reshape_to(const Tensor& x, const Lengths& lengths) {
  return apply_sized(kReshape, {x}, lengths, [](const Shape& shape) { return TargetShapeAttrs{shape}; });
}

Tensor expand_to(const Tensor& x, const Lengths& lengths) {
  return apply_sized(kBroadcastTo, {x}, lengths, [](const Shape& shape) { return TargetShapeAttrs{shape}; });
}

// The copies first lie side by side on the next axis.
Tensor repeat_positions(const Tensor& x, int axis, int times) {
  Lengths lengths = lengths_of(x);
  lengths[axis] = lengths[axis] * times;
  return reshape_to(tile(x, with_length(std::vector(x.rank(), 1), axis + 1, times).dims()), lengths);
}

}  // namespace fragflow
