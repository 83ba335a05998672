#include "base/shapes.h"
#include "fragflow/indexing.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/rearranging.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/ops/moving.h"

// Gathers, scatters, segments and sorting.

namespace fragflow::tflite {
namespace {

constexpr std::pair<std::string_view, std::string_view> kIndexingTwins[] = {
    {"GATHER_ND", "GatherNd"},
    {"SCATTER_ND", "ScatterNd"},
    {"SEGMENT_SUM", "SegmentSum"},
    {"SPARSE_TO_DENSE", "SparseToDense"},
    {"TOPK_V2", "TopKV2"},
    {"UNIQUE", "Unique"},
    {"UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax"},
    {"UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin"},
    {"UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum"},
    {"WHERE", "Where"},
};

Op gather_op(const Operator& op) {
  const Table options = op.options(OptionsKind::gather);
  return [axis = options.scalar<int>(0),
          pick = tensorflow_op("GatherV2", op, {{"batch_dims", options.scalar<int>(1)}})](OpInputs& in) {
    in.tensors.push_back(in.constant(HostTensor::scalar(axis)));
    return pick(in);
  };
}

/// The starts are moved so that the update fits. They stay on the GPU, so that one plan serves all turns of a loop.
Tensor update_slice(const OpInputs& in) {
  const Shape& shape = in[0].shape();
  Tensor update = in[1];
  expect_rank("the update", update.shape(), shape.rank());
  expect_shape("the starts", in[2], {shape.rank()});
  if (update.elements() == 0) return in[0];
  Tensor inside;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int length = in[1].shape()[axis];
    if (length > shape[axis])
      throw invalid_argument("the update has shape {}, expected it to fit in {}", in[1].shape(), shape);
    if (length == shape[axis]) continue;
    const Tensor source = in.backend.arange(0, shape[axis], 1, DType::int32) -
                          clip(slice_axis(in[2], 0, axis, 1), 0, shape[axis] - length);
    if (length > 1) update = gather(update, source, {.axis = axis});
    const Tensor covered = ending_at_axis(logical_and(source >= 0, source < length), axis, shape.rank());
    inside = inside.defined() ? logical_and(inside, covered) : covered;
  }
  return inside.defined() ? where(inside, update, in[0]) : update;
}

Op reverse_sequence_op(const Operator& op) {
  const Table options = op.options(OptionsKind::reverse_sequence);
  return [time = options.scalar<int>(0), batch = options.scalar<int>(1)](OpInputs& in) {
    return reversed_sequences(in, batch, time);
  };
}

Tensor segment_products(const OpInputs& in) {
  const Shape item = axes_of(in[0].shape(), in[1].rank());
  expect_shape("the data", in[0], join_shapes({in[1].shape(), item}));
  const int segments = in.integer(2);
  const auto count = static_cast<int>(in[1].elements());
  const int width = span_of(item, 0, item.rank());
  const Tensor products = combined_into_rows(in.backend.ones({segments, width}, in[0].dtype()), reshape(in[1], {count}),
                                             reshape(in[0], {count, width}), multiply);
  return reshape(products, join_shapes({{segments}, item}));
}

}  // namespace

void add_indexing_rows(RowTable& table) {
  for (const auto& [name, twin] : kIndexingTwins) table.add_twin(name, twin);
  table.add("GATHER", 2, gather_op).trains({0});
  table
      .add_plain("EMBEDDING_LOOKUP", 2,
                 [](OpInputs& in) {
                   check_host_indices(in[0], {in[1].shape()[0]});
                   return gather(in[1], in[0]);
                 })
      .trains({1});
  table.add_twin("ONE_HOT", "OneHot", [](const Operator& op) {
    return Attrs{{"axis", op.options(OptionsKind::one_hot).scalar<int>(0)}};
  });
  table.add_plain("DYNAMIC_UPDATE_SLICE", 3, update_slice);
  table.add("REVERSE_SEQUENCE", 2, reverse_sequence_op);
  table.add_plain("UNSORTED_SEGMENT_PROD", 3, segment_products);
  for (const std::string_view name : {"GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "TOPK_V2"})
    table.at(name).keeps_range = true;
}

}  // namespace fragflow::tflite
