#include "runtime/ops/views.h"

#include "fragflow/autodiff.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

Tensor identity_kernel(const Tensor& x) { return view_as(x, x.shape()); }

TensorType widened_type(const Tensor& x, const WidenAttrs& attrs) { return {x.dtype(), x.shape(), attrs.width}; }

Tensor widen_kernel(const Tensor& x, const TensorType& result) {
  Tensor wide = identity_kernel(x);
  TensorData::of(wide).width = result.width;
  return wide;
}

}  // namespace

constexpr OpDef kIdentity{.name = "Identity",
                          .inputs = {"x"},
                          .dtypes = kAnyDType,
                          .infer = same_as_input,
                          .run = kernel<identity_kernel>,
                          .gradients = {{"x", {}, pass_gradient}}};

constexpr OpDef kStopGradient{.name = "stop_gradient",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = same_as_input,
                              .run = kernel<identity_kernel>,
                              .on_host = kernel<identity_kernel>};

constexpr OpDef kWiden{.name = "widen",
                       .inputs = {"x"},
                       .dtypes = kAnyDType,
                       .infer = infer<widened_type>,
                       .run = kernel<widen_kernel>,
                       .gradients = {{"x", {}, pass_gradient}},
                       .on_host = kernel<widen_kernel>};

Tensor stop_gradient(const Tensor& x) { return apply_op(kStopGradient, {x}); }

Tensor widen(const Tensor& x, Width width) {
  const std::shared_ptr<Engine>& engine = TensorData::of(x).engine;
  // Full precision has nothing to widen, but `Width::pinned` matters there too: it rules out Winograd's transforms.
  const bool is_needless = width != Width::pinned && engine && engine->backend().device().precision == Precision::full;
  // Widths are settled only once all lengths are known.
  if (is_needless || (width_of(x) >= width && !tracing().allows_unknown_lengths)) return x;
  return apply_op(kWiden, {x}, WidenAttrs{width});
}

void register_views(Registry& registry) { registry.add({&kIdentity}); }

}  // namespace fragflow
