#include "runtime/ops/reductions.h"

#include <algorithm>
#include <cstdint>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/values.h"
#include "runtime/ops/views.h"

namespace fragflow {

void fields(AttrReader& in, ReduceAttrs& attrs) {
  std::optional<std::vector<int>> axes;
  in.optional("axis", axes).optional("reductionIndices", axes).optional("keepDims", attrs.keep_dims);
  if (axes) attrs.axes = *axes;
}

void fields(AttrReader& in, ArgReduceAttrs& attrs) { in.optional("axis", attrs.axis); }

namespace {

TensorType reduced_type(const Tensor& x, const ReduceAttrs& attrs) {
  return {x.dtype(), ReducedAxes{x.shape(), attrs.axes}.result(attrs.keep_dims)};
}

TensorType sum_type(const Tensor& x, const ReduceAttrs& attrs) {
  return {x.dtype() == DType::boolean ? DType::int32 : x.dtype(), reduced_type(x, attrs).shape};
}

TensorType mean_type(const Tensor& x, const ReduceAttrs& attrs) {
  return {x.dtype() == DType::complex64 ? x.dtype() : DType::float32, reduced_type(x, attrs).shape};
}

template <Reduction Op>
Tensor reduce_kernel(const Tensor& x, const TensorType& result, const ReduceAttrs& attrs) {
  return reduce_values(x, Op, {x.shape(), attrs.axes}, result.shape);
}

/// Integers wrap, as they do in a shader.
template <Reduction Op>
Tensors reduce_on_host(const Tensor& x, const TensorType& result, const ReduceAttrs& attrs) {
  if (x.dtype() == DType::float32) return {};
  const ReducedAxes axes{x.shape(), attrs.axes};
  HostTensor reduced{.dtype = result.dtype, .shape = result.shape};
  reduced.ints.assign(result.shape.elements(), static_cast<std::int32_t>(identity_of(Op, result.dtype)));
  for (int position = 0; const std::int64_t b : host_values(x).ints) {
    int target = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int length = x.shape()[axis];
      if (!axes.contains(axis)) target = target * length + position / span_of(x.shape(), axis + 1, x.rank()) % length;
    }
    const std::int64_t a = reduced.ints[target];
    const std::int64_t extreme = Op == Reduction::max ? std::max(a, b) : std::min(a, b);
    reduced.ints[target] = static_cast<std::int32_t>(Op == Reduction::sum       ? a + b
                                                     : Op == Reduction::product ? a * b
                                                                                : extreme);
    ++position;
  }
  return {host_tensor(std::move(reduced), x)};
}

Tensor on_complex_parts(Tensor (*linear)(const Tensor&, const Axes&, bool), const Tensor& z, const ReduceAttrs& attrs) {
  const auto [real, imag] = split_complex(z);
  return join_complex(linear(real, attrs.axes, attrs.keep_dims), linear(imag, attrs.axes, attrs.keep_dims));
}

Tensor sum_kernel(const Tensor& x, const TensorType& result, const ReduceAttrs& attrs) {
  if (x.dtype() == DType::complex64) return on_complex_parts(sum, x, attrs);
  return reduce_kernel<Reduction::sum>(x.dtype() == DType::boolean ? reinterpret(x, DType::int32) : x, result, attrs);
}

Tensor mean_kernel(const Tensor& x, const TensorType& result, const ReduceAttrs& attrs) {
  if (x.dtype() == DType::complex64) return on_complex_parts(mean, x, attrs);
  const ReducedAxes axes{x.shape(), attrs.axes};
  const auto count = static_cast<float>(axes.count());
  if (x.dtype() == DType::float32) return reduce_values(x, Reduction::sum, axes, result.shape, count);
  return reduce_terms({.operands = {{"x", x}}, .code = "result = float(x);"}, Reduction::sum, axes, result.shape,
                      count);
}

TensorType arg_reduced_type(const Tensor& x, const ArgReduceAttrs& attrs) {
  const ReducedAxes axes{x.shape(), attrs.axis};
  if (axes.count() == 0) {
    throw invalid_argument("x has shape {}, expected at least one value on axis {}", x.shape(), attrs.axis);
  }
  return {DType::int32, axes.result(false)};
}

/// Finds the extreme, then the least position that holds it. Ranking puts the extreme on top and NaN at the bottom.
template <Reduction Op>
Tensor arg_reduce_kernel(const Tensor& x, const TensorType& result, const ArgReduceAttrs& attrs) {
  const ReducedAxes axes{x.shape(), attrs.axis};
  const bool is_real = x.dtype() == DType::float32;
  const std::string ranking = Op == Reduction::max ? (is_real ? "(is_nan(x) ? -INFINITY : x)" : "x")
                                                   : (is_real ? "(is_nan(x) ? -INFINITY : -x)" : "~x");
  const Tensor top = reduce_terms({.operands = {{"x", x}},
                                   .code = "result = " + ranking + ";",
                                   .results = {{"result", is_real ? DType::float32 : DType::int32}}},
                                  Reduction::max, axes, result.shape);
  return reduce_terms({.operands = {{"x", x}, {"top", top}},
                       .code = "result = " + ranking + " == top ? position : 0x7fffffff;",
                       .results = {{"result", DType::int32}}},
                      Reduction::min, axes, result.shape);
}

ReducedAxes reduced_axes(const Backprop& g) { return {g.shape("x"), g.attrs<ReduceAttrs>().axes}; }

/// A tensor of the result's shape, with the reduced axes back in place.
Tensor with_kept_dims(const Tensor& result, const Backprop& g) { return reshape(result, reduced_axes(g).result(true)); }

Tensor sum_gradient(const Backprop& g) { return broadcast_to(with_kept_dims(g.dy, g), g.shape("x")); }

Tensor mean_gradient(const Backprop& g) {
  return broadcast_to(with_kept_dims(g.dy, g) / std::max(reduced_axes(g).count(), 1), g.shape("x"));
}

Tensor extreme_gradient(const Backprop& g) {
  const Tensor is_extreme = g.saved("x") == with_kept_dims(g.saved("output"), g);
  const Tensor ties = cast(sum(is_extreme, g.attrs<ReduceAttrs>().axes, true), DType::float32);
  return where(is_extreme, with_kept_dims(g.dy, g) / ties, 0);
}

/// Each value's gradient is the product of all others, found axis by axis and with no division by a possible 0.
Tensor product_gradient(const Backprop& g) {
  const ReducedAxes axes = reduced_axes(g);
  Tensor x = g.saved("x");
  Tensor dx = with_kept_dims(g.dy, g);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis)) continue;
    dx = dx * cumprod(x, axis, {.exclusive = true}) * cumprod(x, axis, {.exclusive = true, .reverse = true});
    x = prod(x, axis, true);
  }
  return dx;
}

template <Reduction Op>
constexpr OpDef extreme_op(std::string_view name, DTypes dtypes) {
  OpDef op{.name = name,
           .inputs = {"x"},
           .dtypes = dtypes,
           .infer = infer<reduced_type>,
           .run = kernel<reduce_kernel<Op>>,
           .on_host = kernel<reduce_on_host<Op>>};
  if (dtypes.contains(DType::float32)) op.gradients = {{"x", {"x", "output"}, extreme_gradient}};
  return op;
}

template <Reduction Op>
constexpr OpDef arg_reduce_op(std::string_view name) {
  return {.name = name,
          .inputs = {"x"},
          .dtypes = kReal,
          .infer = infer<arg_reduced_type>,
          .run = kernel<arg_reduce_kernel<Op>>,
          .gradients = {{"x", {}, zero_gradient}},
          .is_discrete = true};
}

Tensor reduce_by(const OpDef& op, const Tensor& x, const Axes& axes, bool keep_dims) {
  return apply_op(op, {x}, ReduceAttrs{axes, keep_dims});
}

/// Takes a result that kept its axes. A sum over axes of length 1 only drops them.
Tensor with_dims_if(bool keep_dims, const Tensor& kept, const Axes& axes) { return keep_dims ? kept : sum(kept, axes); }

}  // namespace

constexpr OpDef kSum{.name = "Sum",
                     .inputs = {"x"},
                     .dtypes = kAnyDType,
                     .infer = infer<sum_type>,
                     .run = kernel<sum_kernel>,
                     .gradients = {{"x", {}, sum_gradient}},
                     .width = WidthRule::widens,
                     .on_host = kernel<reduce_on_host<Reduction::sum>>};

constexpr OpDef kMean{.name = "Mean",
                      .inputs = {"x"},
                      .dtypes = kAnyDType,
                      .infer = infer<mean_type>,
                      .run = kernel<mean_kernel>,
                      .gradients = {{"x", {}, mean_gradient}},
                      .width = WidthRule::widens};

constexpr OpDef kProd{.name = "Prod",
                      .inputs = {"x"},
                      .dtypes = kNumeric,
                      .infer = infer<reduced_type>,
                      .run = kernel<reduce_kernel<Reduction::product>>,
                      .gradients = {{"x", {"x"}, product_gradient}},
                      .width = WidthRule::widens,
                      .on_host = kernel<reduce_on_host<Reduction::product>>};

constexpr OpDef kMax = extreme_op<Reduction::max>("Max", kReal);
constexpr OpDef kMin = extreme_op<Reduction::min>("Min", kReal);
constexpr OpDef kAny = extreme_op<Reduction::max>("Any", kBool);
constexpr OpDef kAll = extreme_op<Reduction::min>("All", kBool);
constexpr OpDef kArgMax = arg_reduce_op<Reduction::max>("ArgMax");
constexpr OpDef kArgMin = arg_reduce_op<Reduction::min>("ArgMin");

Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kSum, x, axes, keep_dims); }
Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kMean, x, axes, keep_dims); }
Tensor prod(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kProd, x, axes, keep_dims); }
Tensor max(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kMax, x, axes, keep_dims); }
Tensor min(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kMin, x, axes, keep_dims); }
Tensor all(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kAll, x, axes, keep_dims); }
Tensor any(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by(kAny, x, axes, keep_dims); }
Tensor argmax(const Tensor& x, int axis) { return apply_op(kArgMax, {x}, ArgReduceAttrs{axis}); }
Tensor argmin(const Tensor& x, int axis) { return apply_op(kArgMin, {x}, ArgReduceAttrs{axis}); }

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Tensor top = max(stop_gradient(x), axes, true);
  const Tensor shift = where(is_finite(top), top, 0);
  return log(sum(exp(widen(x) - shift), axes, keep_dims)) + with_dims_if(keep_dims, shift, axes);
}

MomentsResult moments(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Tensor center = mean(x, axes, true);
  const Tensor variance = mean(squared_difference(cast(widen(x), center.dtype()), center), axes, keep_dims);
  return {with_dims_if(keep_dims, center, axes), variance};
}

void register_reductions(Registry& registry) {
  registry.add({&kSum, &kMean, &kProd, &kMax, &kMin, &kAny, &kAll, &kArgMax, &kArgMin});
}

}  // namespace fragflow
