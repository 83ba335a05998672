#include "runtime/ops/creation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "fragflow/elementwise.h"
#include "programs/sequence.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

// Subnormal half floats do not count, since a GPU may flush them to 0.
bool is_half_float(double number) {
  constexpr int kDigits = 11;
  constexpr double kSmallest = 0x1p-14;
  constexpr double kLargest = 65504;
  if (number == 0 || !std::isfinite(number)) return true;
  int exponent = 0;
  const double digits = std::ldexp(std::frexp(number, &exponent), kDigits);
  return digits == std::trunc(digits) && std::abs(number) >= kSmallest && std::abs(number) <= kLargest;
}

TensorType fill_type(const FillAttrs& attrs) {
  expect_lengths("shape", attrs.shape);
  expect_uniform("value", attrs.value, attrs.dtype);
  return {attrs.dtype, attrs.shape, is_half_float(attrs.value) ? Width::half : Width::full};
}

Tensor fill_kernel(const Backend& backend, const FillAttrs& attrs) {
  const FillProgram program{attrs.shape, attrs.dtype, expect_uniform("value", attrs.value, attrs.dtype)};
  const Tensor filled = run(backend, program);
  return view_as(attrs.dtype == DType::complex64 ? reinterpret(filled, attrs.dtype) : filled, attrs.shape);
}

template <int Value>
Tensor fill_like_kernel(const Backend& backend, const Tensor& x) {
  return fill_kernel(backend, {x.shape(), Value, x.dtype()});
}

template <int Value>
Tensor fill_like_on_host(const Tensor& x) {
  return pick_on_host(x, x.shape(), std::vector<int>(x.elements(), -1), Value);
}

int range_length(const RangeAttrs& attrs) {
  const auto [start, stop, step, dtype] = attrs;
  if (!std::isfinite(start) || !std::isfinite(stop) || !std::isfinite(step) || step == 0) {
    throw invalid_argument("start, stop and step are {}, {} and {}, expected finite numbers and a step other than 0",
                           start, stop, step);
  }
  // Fractions are counted in float32, as in TensorFlow: 0.3f is then three steps of 0.1f, and not slightly more.
  const bool is_whole = start == std::trunc(start) && stop == std::trunc(stop) && step == std::trunc(step);
  const auto single = [](double number) { return static_cast<float>(number); };
  const double steps = is_whole ? (stop - start) / step : (single(stop) - single(start)) / single(step);
  if (!(steps <= kMaxElements)) {
    throw resource_exhausted("the range has {} values, past the limit of {}", steps, kMaxElements);
  }
  return static_cast<int>(std::ceil(std::max(steps, 0.0)));
}

// The first value, the step and the last value. Throws unless the dtype holds them.
std::array<ShaderValue, 3> range_uniforms(const RangeAttrs& attrs, int count) {
  const auto [start, stop, step, dtype] = attrs;
  return {expect_uniform("start", start, dtype), expect_uniform("step", step, dtype),
          expect_uniform("the last value", start + std::max(count - 1, 0) * step, dtype)};
}

TensorType range_type(const RangeAttrs& attrs) {
  if (!kNumeric.contains(attrs.dtype)) {
    throw invalid_argument("dtype is {}, expected {}", attrs.dtype, to_string(kNumeric));
  }
  const int count = range_length(attrs);
  range_uniforms(attrs, count);
  return {attrs.dtype, {count}};
}

Tensor range_kernel(const Backend& backend, const TensorType& result, const RangeAttrs& attrs) {
  const auto [first, step, last] = range_uniforms(attrs, result.shape[0]);
  return run(backend, SequenceProgram{result.shape[0], result.dtype, first, step, last});
}

struct LinSpaceAttrs {
  double start = 0;
  double stop = 0;
  int count = 0;
};

void fields(AttrReader& in, LinSpaceAttrs& attrs) {
  in.required("start", attrs.start).required("stop", attrs.stop).required("num", attrs.count);
}

TensorType linspace_type(const LinSpaceAttrs& attrs) {
  expect_at_least("num", attrs.count, 1);
  return {DType::float32, {attrs.count}};
}

Tensor linspace_kernel(const Backend& backend, const LinSpaceAttrs& attrs) {
  const auto [start, stop, count] = attrs;
  const double step = (stop - start) / std::max(count - 1, 1);
  return run(backend, SequenceProgram{count, DType::float32, start, step, count == 1 ? start : stop});
}

constexpr OpDef kLinSpace{
    .name = "LinSpace", .infer = infer<linspace_type>, .run = kernel<linspace_kernel>, .width = WidthRule::widens};

}  // namespace

void fields(AttrReader& in, FillAttrs& attrs) {
  in.required("shape", attrs.shape).required("value", attrs.value).optional("dtype", attrs.dtype);
}

void fields(AttrReader& in, RangeAttrs& attrs) {
  in.required("start", attrs.start).required("stop", attrs.stop);
  in.optional("step", attrs.step).optional("dtype", attrs.dtype);
}

constexpr OpDef kFill{.name = "Fill",
                      .dtypes = kAnyDType,
                      .infer = infer<fill_type>,
                      .run = kernel<fill_kernel>,
                      .width = WidthRule::narrows};

constexpr OpDef kRange{.name = "Range",
                       .dtypes = kNumeric,
                       .infer = infer<range_type>,
                       .run = kernel<range_kernel>,
                       .width = WidthRule::widens};

constexpr OpDef kZerosLike{.name = "ZerosLike",
                           .inputs = {"x"},
                           .dtypes = kAnyDType,
                           .infer = same_as_input,
                           .run = kernel<fill_like_kernel<0>>,
                           .gradients = {{"x", {}, zero_gradient}},
                           .on_host = kernel<fill_like_on_host<0>>};

constexpr OpDef kOnesLike{.name = "OnesLike",
                          .inputs = {"x"},
                          .dtypes = kAnyDType,
                          .infer = same_as_input,
                          .run = kernel<fill_like_kernel<1>>,
                          .gradients = {{"x", {}, zero_gradient}},
                          .on_host = kernel<fill_like_on_host<1>>};

Tensor Backend::full(const Shape& shape, double value, DType dtype) const {
  return apply_op(*this, kFill, FillAttrs{shape, value, dtype});
}

Tensor Backend::arange(double start, double stop, double step, DType dtype) const {
  return apply_op(*this, kRange, RangeAttrs{start, stop, step, dtype});
}

Tensor Backend::linspace(double start, double stop, int count) const {
  return apply_op(*this, kLinSpace, LinSpaceAttrs{start, stop, count});
}

Tensor zeros_like(const Tensor& x) { return apply_op(kZerosLike, {x}); }

Tensor ones_like(const Tensor& x) { return apply_op(kOnesLike, {x}); }

void register_creation(Registry& registry) { registry.add({&kFill, &kRange, &kLinSpace, &kZerosLike, &kOnesLike}); }

}  // namespace fragflow
