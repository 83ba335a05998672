#include "runtime/ops/winners.h"

#include <algorithm>
#include <limits>

#include "base/scoped_value.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"

namespace fragflow {
namespace {

Tensor run_max_program(const Tensor& x, const Tensor& filter, const WindowWalk& walk, PoolResult result,
                       const Tensor& peak = {}) {
  Tensors inputs{x, filter, peak};
  std::erase_if(inputs, [](const Tensor& input) { return !input.defined(); });
  const Reduction combine = result == PoolResult::max ? Reduction::max : Reduction::min;
  if (filter.defined())
    return run_in_parts(Dilation2DProgram{walk, result}, inputs, walk.target_shape(), nullptr, combine);
  return run_in_parts(Pool3DProgram{walk, result}, inputs, walk.target_shape(), nullptr, combine);
}

bool has_no_cells(const Conv3DInfo& pool) { return pool.in_shape.elements() == 0 || pool.out_shape.elements() == 0; }

}  // namespace

Tensor window_maxima(const Tensor& x, const Tensor& filter, const Conv3DInfo& pool) {
  if (has_no_cells(pool)) return x.backend().full(pool.out_shape, -std::numeric_limits<double>::infinity());
  return run_max_program(x, filter, {pool, Direction::forward, tuning_of(x)}, PoolResult::max);
}

Tensor window_winners(const Tensor& x, const Tensor& filter, const Conv3DInfo& pool) {
  if (has_no_cells(pool)) return x.backend().full(pool.out_shape, std::numeric_limits<int>::max(), DType::int32);
  const WindowWalk walk{pool, Direction::forward, tuning_of(x)};
  if (walk.parts() == 1) return run_max_program(x, filter, walk, PoolResult::winner);
  const ScopedValue exact_peak{running_op().width, std::max(running_op().width, Width::full)};
  return run_max_program(x, filter, walk, PoolResult::winner_given_max,
                         run_max_program(x, filter, walk, PoolResult::max));
}

Tensor route_to_winners(const Tensor& dy, const Tensor& winners, const Conv3DInfo& pool) {
  if (has_no_cells(pool)) return dy.backend().zeros(pool.in_shape);
  return run_in_parts(MaxPool3DBackpropProgram{{pool, Direction::backward, tuning_of(dy)}}, {dy, winners},
                      pool.in_shape);
}

Tensor pick_winners(const Tensor& values, const Tensor& winners, const Conv3DInfo& pool, WinnerIndex kind) {
  const Tensor indices = run(WinnerIndexProgram{pool, kind}, {winners}, nullptr, pool.out_shape);
  return run(PickProgram{values.shape(), pool.out_shape}, {values, indices});
}

}  // namespace fragflow
