#include "runtime/formats/common/rearranging.h"

#include <cstdint>
#include <vector>

#include "fragflow/indexing.h"
#include "runtime/core/expect.h"
#include "runtime/formats/common/axes.h"
#include "runtime/ops/moving.h"

namespace fragflow {

Tensor reversed_sequences(const OpInputs& in, int batch, int time) {
  const Shape& shape = in[0].shape();
  std::vector<int> order{normalize_axis("the batch axis", batch, shape.rank()),
                         normalize_axis("the time axis", time, shape.rank())};
  if (order[0] == order[1]) throw invalid_argument("the time axis is {}, expected another than the batch axis", time);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  expect_shape("the lengths", in[1], {shape[batch]});
  for (std::size_t i = 0; const int length : is_on_host(in[1]) ? in.ints(1) : std::vector<int>{}) {
    expect_entry_below("the lengths", i++, length, checked_length("the steps", shape[time] + 1LL));
  }
  const Tensor at = in.positions(shape[time]);
  const Tensor lengths = expand_dims(in[1], 1);
  const Tensor sources = where(at < lengths, lengths - 1 - at, at);
  return transpose(gather(transpose(in[0], order), sources, {.axis = 1, .batch_dims = 1}), inverted_order(order));
}

// Sorted by their ids, the updates are combined over spans that double. The last update of each id then holds them all,
// and the last is the one that `tensor_scatter_update` keeps.
Tensor combined_into_rows(const Tensor& rows, const Tensor& ids, const Tensor& updates,
                          const std::function<Tensor(const Tensor&, const Tensor&)>& combine) {
  const Tensor order = argsort(ids);
  const Tensor targets = expand_dims(gather(ids, order), 1);
  Tensor values = gather(updates, order);
  const int count = ids.shape()[0];
  for (std::int64_t span = 1; span < count; span *= 2) {
    const int step = static_cast<int>(span);
    const auto earlier = [&](const Tensor& x, int fill) {
      return pad(slice_axis(x, 0, 0, count - step), {{step, 0}, {0, 0}}, fill);
    };
    values = where(earlier(targets, -1) == targets, combine(earlier(values, 0), values), values);
  }
  return tensor_scatter_update(rows, targets, combine(gather_nd(rows, targets), values));
}

}  // namespace fragflow
