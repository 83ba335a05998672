#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "programs/sequence.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

struct FillAttrs {
  Shape shape;
  double value = 0;
  DType dtype = DType::float32;
};

void fields(AttrReader& in, FillAttrs& attrs) {
  in.required("shape", attrs.shape).required("value", attrs.value).optional("dtype", attrs.dtype);
}

Tensor fill_kernel(const Backend& backend, const FillAttrs& attrs) {
  check_shape("shape", attrs.shape);
  const FillProgram program{attrs.shape, attrs.dtype, expect_uniform("value", attrs.value, attrs.dtype)};
  const Tensor filled = run(backend, program);
  return view_as(attrs.dtype == DType::complex64 ? reinterpret(filled, attrs.dtype) : filled, attrs.shape);
}

template <int Value>
Tensor fill_like_kernel(const Backend& backend, const Tensor& x) {
  return fill_kernel(backend, {x.shape(), Value, x.dtype()});
}

struct RangeAttrs {
  double start = 0;
  double stop = 0;
  double step = 1;
  DType dtype = DType::float32;
};

void fields(AttrReader& in, RangeAttrs& attrs) {
  in.required("start", attrs.start).required("stop", attrs.stop);
  in.optional("step", attrs.step).optional("dtype", attrs.dtype);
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

Tensor range_kernel(const Backend& backend, const RangeAttrs& attrs) {
  const auto [start, stop, step, dtype] = attrs;
  if (!kNumeric.contains(dtype)) throw invalid_argument("dtype is {}, expected {}", dtype, to_string(kNumeric));
  const int count = range_length(attrs);
  const double last = start + std::max(count - 1, 0) * step;
  return run(backend,
             SequenceProgram{count, dtype, expect_uniform("start", start, dtype), expect_uniform("step", step, dtype),
                             expect_uniform("the last value", last, dtype)});
}

struct LinSpaceAttrs {
  double start = 0;
  double stop = 0;
  int count = 0;
};

void fields(AttrReader& in, LinSpaceAttrs& attrs) {
  in.required("start", attrs.start).required("stop", attrs.stop).required("num", attrs.count);
}

Tensor linspace_kernel(const Backend& backend, const LinSpaceAttrs& attrs) {
  const auto [start, stop, count] = attrs;
  expect_at_least("num", count, 1);
  const double step = (stop - start) / std::max(count - 1, 1);
  return run(backend, SequenceProgram{count, DType::float32, start, step, count == 1 ? start : stop});
}

}  // namespace

Tensor Backend::full(const Shape& shape, double value, DType dtype) const {
  return run_kernel(*this, "Fill", FillAttrs{shape, value, dtype});
}

Tensor Backend::arange(double start, double stop, double step, DType dtype) const {
  return run_kernel(*this, "Range", RangeAttrs{start, stop, step, dtype});
}

Tensor Backend::linspace(double start, double stop, int count) const {
  return run_kernel(*this, "LinSpace", LinSpaceAttrs{start, stop, count});
}

Tensor zeros_like(const Tensor& x) { return run_kernel("ZerosLike", {x}); }

Tensor ones_like(const Tensor& x) { return run_kernel("OnesLike", {x}); }

void register_creation(Registry& registry) {
  registry.add(KernelConfig{.name = "Fill", .dtypes = kAnyDType, .run = kernel(fill_kernel)});
  registry.add(KernelConfig{.name = "Range", .dtypes = kNumeric, .run = kernel(range_kernel)});
  registry.add(KernelConfig{.name = "LinSpace", .run = kernel(linspace_kernel)});
  registry.add(KernelConfig{"ZerosLike", {"x"}, kAnyDType, kernel(fill_like_kernel<0>)});
  registry.add(KernelConfig{"OnesLike", {"x"}, kAnyDType, kernel(fill_like_kernel<1>)});
  for (const char* name : {"ZerosLike", "OnesLike"}) registry.add(GradConfig{name, {{"x", {}, zero_gradient}}});
}

}  // namespace fragflow
