#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "programs/scan.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/reductions.h"
#include "runtime/ops/registry.h"

namespace fragflow {

void fields(AttrReader& in, ScanAttrs& attrs) {
  in.optional("axis", attrs.axis)
      .optional("exclusive", attrs.options.exclusive)
      .optional("reverse", attrs.options.reverse);
}

namespace {

/// Each level has an eighth of the values of the one below, so the work is linear and the rounding logarithmic.
Tensor scan_level(const Tensor& x, const ScanLevel& level) {
  Tensor carry = x;
  Shape carry_view = level.view;
  if (level.view[1] > kScanChunk) {
    carry_view[1] = ceil_div(level.view[1], kScanChunk);
    carry = scan_level(run(ChunkTotalsProgram{level}, {x}), {level.op, level.dtype, carry_view, true});
  }
  return run(ScanProgram{level, carry_view, x.shape()}, {x, carry}, nullptr, x.shape());
}

TensorType scan_type(const Tensor& x, const ScanAttrs& attrs) {
  normalize_axis("axis", attrs.axis, x.rank());
  return {x.dtype(), x.shape()};
}

template <Reduction Op>
Tensor scan_kernel(const Tensor& x, const ScanAttrs& attrs) {
  const Shape& shape = x.shape();
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  const Shape view{span_of(shape, 0, axis), shape[axis], span_of(shape, axis + 1, x.rank())};
  return scan_level(x, {Op, x.dtype(), view, attrs.options.exclusive, attrs.options.reverse});
}

/// For each position, the sum over the outputs that it went into.
Tensor sum_over_outputs(const Tensor& values, const ScanAttrs& attrs) {
  return cumsum(values, attrs.axis, {.exclusive = attrs.options.exclusive, .reverse = !attrs.options.reverse});
}

Tensor cumsum_gradient(const Backprop& g) { return sum_over_outputs(g.dy, g.attrs<ScanAttrs>()); }

/// dx[i] = sum of dy[j] * y[j] / x[i]. For the first 0 on the axis, y / x is the scan with a 1 in its place; after it,
/// every y holds that 0 as a factor.
Tensor cumprod_gradient(const Backprop& g) {
  const auto& attrs = g.attrs<ScanAttrs>();
  const Tensor& x = g.saved("x");
  const Tensor is_zero = x == 0;
  const Tensor zeros_so_far = cumsum(cast(is_zero, DType::int32), attrs.axis, {.reverse = attrs.options.reverse});
  const Tensor is_first_zero = logical_and(is_zero, zeros_so_far == 1);
  const Tensor without_it = cumprod(where(is_first_zero, 1, x), attrs.axis, attrs.options);
  return where(is_first_zero, sum_over_outputs(g.dy * without_it, attrs),
               sum_over_outputs(g.dy * g.saved("output"), attrs) / where(is_zero, 1, x));
}

}  // namespace

constexpr OpDef kCumsum{.name = "Cumsum",
                        .inputs = {"x"},
                        .dtypes = kNumeric,
                        .infer = infer<scan_type>,
                        .run = kernel<scan_kernel<Reduction::sum>>,
                        .gradients = {{"x", {}, cumsum_gradient}},
                        .width = WidthRule::widens};

constexpr OpDef kCumprod{.name = "Cumprod",
                         .inputs = {"x"},
                         .dtypes = kNumeric,
                         .infer = infer<scan_type>,
                         .run = kernel<scan_kernel<Reduction::product>>,
                         .gradients = {{"x", {"x", "output"}, cumprod_gradient}},
                         .width = WidthRule::widens};

Tensor cumsum(const Tensor& x, int axis, const ScanOptions& options) {
  return apply_op(kCumsum, {x}, ScanAttrs{axis, options});
}

Tensor cumprod(const Tensor& x, int axis, const ScanOptions& options) {
  return apply_op(kCumprod, {x}, ScanAttrs{axis, options});
}

void register_scans(Registry& registry) { registry.add({&kCumsum, &kCumprod}); }

}  // namespace fragflow
