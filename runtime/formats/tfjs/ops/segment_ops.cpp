#include <algorithm>
#include <limits>

#include "fragflow/indexing.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/moving.h"

// Reductions of the slices of a tensor that have the same id.

namespace fragflow {
namespace {

/// `start`, with each row that `ids` names replaced by the elementwise extreme of the rows of `x` that go there. The
/// values are written in order of size, so that the extreme comes last and stays.
Tensor with_extremes(const Tensor& start, const Tensor& ids, const Tensor& x, bool greatest) {
  const Shape row = axes_of(start.shape(), 1);
  expect_shape("the data", x, join_shapes({ids.shape(), row}));
  const int count = static_cast<int>(x.elements());
  const int width = static_cast<int>(row.elements());
  const Tensor firsts = expand_dims(clip(ids, -1, start.shape()[0]) * width, -1);
  const Tensor places = reshape(firsts + x.backend().arange(0, width, 1, DType::int32), {count, 1});
  const Tensor values = reshape(x, {count});
  const Tensor order = argsort(values, {.descending = !greatest});
  const Tensor flat = reshape(start, {static_cast<int>(start.elements())});
  return reshape(tensor_scatter_update(flat, gather(places, order), gather(values, order)), start.shape());
}

/// Sorted ids end with the greatest.
int sorted_segment_count(const OpInputs& in) {
  const std::vector<int> ids = in.ints(1);
  if (!std::ranges::is_sorted(ids) || (!ids.empty() && ids[0] < 0)) {
    throw invalid_argument("segment_ids is not in ascending order from 0 or more");
  }
  return ids.empty() ? 0 : checked_length("the output", std::int64_t{ids.back()} + 1);
}

Tensor segment_extremes(const OpInputs& in, int segments, double empty, bool greatest) {
  const Shape shape = join_shapes({{segments}, axes_of(in[0].shape(), in[1].rank())});
  return with_extremes(in.backend.full(shape, empty, in[0].dtype()), in[1], in[0], greatest);
}

/// A segment without members gets the far end of its type's range.
Op unsorted_extremes_op(bool greatest, const Attrs& attrs) {
  if (const auto type = attrs.held_type("T")) throw unimplemented("T is {}, expected DT_FLOAT or DT_INT32", type->name);
  return [greatest](OpInputs& in) {
    const bool is_int = in[0].dtype() == DType::int32;
    const double most = is_int ? double{std::numeric_limits<int>::max()} : std::numeric_limits<float>::max();
    return segment_extremes(in, in.integer(2), greatest ? -most - (is_int ? 1 : 0) : most, greatest);
  };
}

Tensor scatter_extremes(bool greatest, const OpInputs& in) {
  const Shape& shape = in[0].shape();
  const int depth = coordinate_depth("indices", in[1], shape);
  check_host_indices(in[1], axes_of(shape, 0, depth));
  const Tensor ids =
      reshape(flatten_coordinates(in[1], axes_of(shape, 0, depth)), axes_of(in[1].shape(), 0, in[1].rank() - 1));
  const Tensor rows = reshape(in[0], join_shapes({{span_of(shape, 0, depth)}, axes_of(shape, depth)}));
  const Tensor best = reshape(with_extremes(rows, ids, in[2], greatest), shape);
  return greatest ? maximum(in[0], best) : minimum(in[0], best);
}

Tensor segment_mean(const OpInputs& in) {
  expect_dtype("the data", in[0], kFloat);
  const int count = sorted_segment_count(in);
  return divide_no_nan(unsorted_segment_sum(in[0], in[1], count), unsorted_segment_sum(ones_like(in[0]), in[1], count));
}

}  // namespace

void add_segment_ops(OpTable& table) {
  table.add("UnsortedSegmentSum", 3, [](OpInputs& in) { return unsorted_segment_sum(in[0], in[1], in.integer(2)); });
  table.add_with_attrs("UnsortedSegmentMax", 3, std::bind_front(unsorted_extremes_op, true));
  table.add_with_attrs("UnsortedSegmentMin", 3, std::bind_front(unsorted_extremes_op, false));
  table.add("SegmentSum", 2, [](OpInputs& in) { return unsorted_segment_sum(in[0], in[1], sorted_segment_count(in)); });
  table.add("SegmentMean", 2, segment_mean);
  table.add("SegmentMax", 2, [](OpInputs& in) { return segment_extremes(in, sorted_segment_count(in), 0, true); });
  table.add("SegmentMin", 2, [](OpInputs& in) { return segment_extremes(in, sorted_segment_count(in), 0, false); });
  table.add("TensorScatterMax", 3, std::bind_front(scatter_extremes, true));
  table.add("TensorScatterMin", 3, std::bind_front(scatter_extremes, false));
}

}  // namespace fragflow
