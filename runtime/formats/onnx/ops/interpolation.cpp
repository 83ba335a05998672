#include "runtime/formats/onnx/ops/interpolation.h"

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/shaping.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

/// `count` neighbours around each position, with their distances as `weights`.
AxisTaps neighbouring_taps(const Tensor& positions, int count) {
  const Tensor at = expand_dims(widen(positions), 1);
  const int first = 1 - count / 2;
  const Tensor steps = expand_dims(positions.backend().arange(first, first + count), 1);
  const Tensor cells = floor(at) + steps;
  // Unlike `abs`, this has a slope where a position lies on a cell.
  return {cast(cells, DType::int32), where(steps > 0, cells - at, at - cells)};
}

}  // namespace

AxisTaps nearest_taps(const Tensor& positions) {
  const Tensor at = expand_dims(positions, 1);
  return {cast(round(at), DType::int32), ones_like(at)};
}

AxisTaps linear_taps(const Tensor& positions) {
  const auto [cells, distances] = neighbouring_taps(positions, 2);
  return {cells, 1 - distances};
}

AxisTaps cubic_taps(const Tensor& positions) {
  const auto [cells, distances] = neighbouring_taps(positions, 4);
  return {cells, cubic_weight(distances, -0.75)};
}

Tensor cubic_weight(const Tensor& distance, double a) {
  const Tensor near = ((a + 2) * distance - (a + 3)) * square(distance) + 1;
  const Tensor far = a * (distance - 1) * square(minimum(distance, 2) - 2);
  return where(distance <= 1, near, far);
}

Tensor weighted_taps(const Tensor& x, const std::vector<AxisTaps>& axes) {
  AxisTaps all = axes[0];
  all.cells = where(all.cells < x.shape()[1], all.cells, -1);
  for (int i = 1; i < std::ssize(axes); ++i) {
    const int length = x.shape()[i + 1];
    const Tensor outer = expand_dims(all.cells, 2);
    const Tensor inner = expand_dims(axes[i].cells, 1);
    const Tensor cells = where(logical_and(minimum(outer, inner) >= 0, inner < length), outer * length + inner, -1);
    const Tensor weights = expand_dims(all.weights, 2) * expand_dims(axes[i].weights, 1);
    const Shape shape{cells.shape()[0], span_of(cells.shape(), 1, 3), cells.shape()[3]};
    all = {reshape(cells, shape), reshape(weights, shape)};
  }
  const Tensor rows = reshape(x, {x.shape()[0], span_of(x.shape(), 1, x.rank() - 1), x.shape()[-1]});
  return gather(rows, all.cells, {.axis = 1, .batch_dims = 1}) * expand_dims(all.weights, -1);
}

}  // namespace fragflow
