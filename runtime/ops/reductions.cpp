#include <algorithm>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

struct ReduceAttrs {
  Axes axes = Axes::all();
  bool keep_dims = false;
};

void fields(AttrReader& in, ReduceAttrs& attrs) {
  std::optional<std::vector<int>> axes;
  in.optional("axis", axes).optional("reductionIndices", axes).optional("keepDims", attrs.keep_dims);
  if (axes) attrs.axes = *axes;
}

template <Reduction Op>
Tensor reduce_kernel(const Tensor& x, const ReduceAttrs& attrs) {
  const ReducedAxes axes{x.shape(), attrs.axes};
  return reduce_values(x, Op, axes, axes.result(attrs.keep_dims));
}

Tensor on_complex_parts(Tensor (*linear)(const Tensor&, const ReduceAttrs&), const Tensor& z,
                        const ReduceAttrs& attrs) {
  const auto [real, imag] = split_complex(z);
  return join_complex(linear(real, attrs), linear(imag, attrs));
}

Tensor sum_kernel(const Tensor& x, const ReduceAttrs& attrs) {
  if (x.dtype() == DType::complex64) return on_complex_parts(sum_kernel, x, attrs);
  return reduce_kernel<Reduction::sum>(x.dtype() == DType::boolean ? reinterpret(x, DType::int32) : x, attrs);
}

Tensor mean_kernel(const Tensor& x, const ReduceAttrs& attrs) {
  if (x.dtype() == DType::complex64) return on_complex_parts(mean_kernel, x, attrs);
  const ReducedAxes axes{x.shape(), attrs.axes};
  const Shape shape = axes.result(attrs.keep_dims);
  const auto count = static_cast<float>(axes.count());
  if (x.dtype() == DType::float32) return reduce_values(x, Reduction::sum, axes, shape, count);
  return reduce_terms({.operands = {{"x", x}}, .code = "result = float(x);"}, Reduction::sum, axes, shape, count);
}

struct ArgReduceAttrs {
  int axis = 0;
};

void fields(AttrReader& in, ArgReduceAttrs& attrs) { in.optional("axis", attrs.axis); }

/// Finds the extreme, then the least position that holds it. Ranking puts the extreme on top and NaN at the bottom.
template <Reduction Op>
Tensor arg_reduce_kernel(const Tensor& x, const ArgReduceAttrs& attrs) {
  const ReducedAxes axes{x.shape(), attrs.axis};
  if (axes.count() == 0) {
    throw invalid_argument("x has shape {}, expected at least one value on axis {}", x.shape(), attrs.axis);
  }
  const bool is_real = x.dtype() == DType::float32;
  const std::string ranking = Op == Reduction::max ? (is_real ? "(is_nan(x) ? -INFINITY : x)" : "x")
                                                   : (is_real ? "(is_nan(x) ? -INFINITY : -x)" : "~x");
  const Shape shape = axes.result(false);
  const FullPrecision exact{x.backend()};
  const Tensor top = reduce_terms({.operands = {{"x", x}},
                                   .code = "result = " + ranking + ";",
                                   .results = {{"result", is_real ? DType::float32 : DType::int32}}},
                                  Reduction::max, axes, shape);
  return reduce_terms({.operands = {{"x", x}, {"top", top}},
                       .code = "result = " + ranking + " == top ? position : 0x7fffffff;",
                       .results = {{"result", DType::int32}}},
                      Reduction::min, axes, shape);
}

ReducedAxes axes_of(const Backprop& g) { return {g.shape("x"), g.attrs<ReduceAttrs>().axes}; }

/// A tensor of the result's shape, with the reduced axes back in place.
Tensor with_kept_dims(const Tensor& result, const Backprop& g) { return reshape(result, axes_of(g).result(true)); }

Tensor sum_gradient(const Backprop& g) { return broadcast_to(with_kept_dims(g.dy, g), g.shape("x")); }

Tensor mean_gradient(const Backprop& g) {
  return broadcast_to(with_kept_dims(g.dy, g) / std::max(axes_of(g).count(), 1), g.shape("x"));
}

Tensor extreme_gradient(const Backprop& g) {
  const Tensor is_extreme = g.saved("x") == with_kept_dims(g.saved("output"), g);
  const Tensor ties = cast(sum(is_extreme, g.attrs<ReduceAttrs>().axes, true), DType::float32);
  return where(is_extreme, with_kept_dims(g.dy, g) / ties, 0);
}

/// Each value's gradient is the product of all others, found axis by axis and with no division by a possible 0.
Tensor product_gradient(const Backprop& g) {
  const ReducedAxes axes = axes_of(g);
  Tensor x = g.saved("x");
  Tensor dx = with_kept_dims(g.dy, g);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!axes.contains(axis)) continue;
    dx = dx * cumprod(x, axis, {.exclusive = true}) * cumprod(x, axis, {.exclusive = true, .reverse = true});
    x = prod(x, axis, true);
  }
  return dx;
}

Tensor reduce_by(std::string_view kernel_name, const Tensor& x, const Axes& axes, bool keep_dims) {
  return run_kernel(kernel_name, {x}, ReduceAttrs{axes, keep_dims});
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Sum", x, axes, keep_dims); }
Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Mean", x, axes, keep_dims); }
Tensor prod(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Prod", x, axes, keep_dims); }
Tensor max(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Max", x, axes, keep_dims); }
Tensor min(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Min", x, axes, keep_dims); }
Tensor all(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("All", x, axes, keep_dims); }
Tensor any(const Tensor& x, const Axes& axes, bool keep_dims) { return reduce_by("Any", x, axes, keep_dims); }
Tensor argmax(const Tensor& x, int axis) { return run_kernel("ArgMax", {x}, ArgReduceAttrs{axis}); }
Tensor argmin(const Tensor& x, int axis) { return run_kernel("ArgMin", {x}, ArgReduceAttrs{axis}); }

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const FullPrecision statistics{x.backend()};
  const Tensor top = max(stop_gradient(x), axes, true);
  const Tensor shift = where(is_finite(top), top, 0);
  const Tensor total = sum(exp(x - shift), axes, keep_dims);
  return log(total) + reshape(shift, total.shape());
}

MomentsResult moments(const Tensor& x, const Axes& axes, bool keep_dims) {
  const FullPrecision statistics{x.backend()};
  const Tensor center = mean(x, axes, true);
  const Tensor variance = mean(squared_difference(cast(x, center.dtype()), center), axes, keep_dims);
  return {reshape(center, variance.shape()), variance};
}

void register_reductions(Registry& registry) {
  registry.add(KernelConfig{"Sum", {"x"}, kAnyDType, kernel(sum_kernel)});
  registry.add(KernelConfig{"Mean", {"x"}, kAnyDType, kernel(mean_kernel)});
  registry.add(KernelConfig{"Prod", {"x"}, kNumeric, kernel(reduce_kernel<Reduction::product>)});
  registry.add(KernelConfig{"Max", {"x"}, kReal, kernel(reduce_kernel<Reduction::max>)});
  registry.add(KernelConfig{"Min", {"x"}, kReal, kernel(reduce_kernel<Reduction::min>)});
  registry.add(KernelConfig{"Any", {"x"}, kBool, kernel(reduce_kernel<Reduction::max>)});
  registry.add(KernelConfig{"All", {"x"}, kBool, kernel(reduce_kernel<Reduction::min>)});
  registry.add(KernelConfig{"ArgMax", {"x"}, kReal, kernel(arg_reduce_kernel<Reduction::max>)});
  registry.add(KernelConfig{"ArgMin", {"x"}, kReal, kernel(arg_reduce_kernel<Reduction::min>)});

  registry.add(GradConfig{"Sum", {{"x", {}, sum_gradient}}});
  registry.add(GradConfig{"Mean", {{"x", {}, mean_gradient}}});
  registry.add(GradConfig{"Prod", {{"x", {"x"}, product_gradient}}});
  for (const char* name : {"Max", "Min"}) registry.add(GradConfig{name, {{"x", {"x", "output"}, extreme_gradient}}});
  for (const char* name : {"ArgMax", "ArgMin"}) registry.add(GradConfig{name, {{"x", {}, zero_gradient}}});
}

}  // namespace fragflow
