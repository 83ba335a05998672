#include "runtime/ops/winograd.h"

#include <functional>

#include "base/scoped_value.h"
#include "fragflow/error.h"
#include "programs/winograd.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"

namespace fragflow {
namespace {

Tensor where_winograd_pays(const Tensor& source, const Conv3DInfo& conv, Direction direction,
                           const std::function<Tensor(const WinogradInfo&, const Tuning&)>& work) try {
  const Tuning& tuning = tuning_of(source);
  if (!tuning.winograd || running_op().width == Width::pinned || !WinogradInfo::pays(conv, direction)) return {};
  return work({conv, direction}, tuning);
} catch (const Error& error) {
  if (error.code() != ErrorCode::resource_exhausted) throw;
  return {};
}

/// The 36 products of two transformed tensors. Much of them cancels later, so they keep 32 bits.
Tensor point_products(const Tensor& a, const Tensor& b, const MatMulInfo& product) {
  const ScopedValue wide{running_op().width, Width::full};
  return multiply_matrices(a, b, product, {product.batch, product.rows, product.columns});
}

}  // namespace

Tensor convolve_by_winograd(const Tensor& source, const Tensor& filter, const Conv3DInfo& conv, Direction direction,
                            const Formula* epilogue) {
  return where_winograd_pays(source, conv, direction, [&](const WinogradInfo& info, const Tuning& tuning) {
    const Tensor products = point_products(run(WinogradInputProgram{info, tuning}, {source}),
                                           run(WinogradFilterProgram{info, tuning}, {filter}), info.product());
    return run(WinogradOutputProgram{info, tuning}, {products, source, filter}, epilogue, info.target_shape);
  });
}

Tensor filter_gradient_by_winograd(const Tensor& x, const Tensor& dy, const Conv3DInfo& conv,
                                   const Shape& filter_shape) {
  return where_winograd_pays(x, conv, Direction::forward, [&](const WinogradInfo& info, const Tuning& tuning) {
    const Tensor products = point_products(run(WinogradInputProgram{info, tuning}, {x}),
                                           run(WinogradDyProgram{info, tuning}, {dy}), info.filter_product());
    return run(WinogradDerFilterProgram{info, tuning}, {products}, nullptr, filter_shape);
  });
}

}  // namespace fragflow
