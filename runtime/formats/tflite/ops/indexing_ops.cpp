#include <algorithm>
#include <numeric>

#include "base/shapes.h"
#include "fragflow/indexing.h"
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

Tensor positions(const Tensor& x, int count) { return x.backend().arange(0, count, 1, DType::int32); }

/// A vector, with unit axes behind it so that it runs along the first of so many axes.
Tensor as_column(const Tensor& vector, int rank) {
  std::vector<int> lengths(rank, 1);
  lengths[0] = vector.shape()[0];
  return reshape(vector, lengths);
}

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
    const Tensor source = positions(update, shape[axis]) - clip(slice_axis(in[2], 0, axis, 1), 0, shape[axis] - length);
    if (length > 1) update = gather(update, source, {.axis = axis});
    const Tensor covered = as_column(logical_and(source >= 0, source < length), shape.rank() - axis);
    inside = inside.defined() ? logical_and(inside, covered) : covered;
  }
  return inside.defined() ? where(inside, update, in[0]) : update;
}

Op reverse_sequence_op(const Operator& op) {
  const Table options = op.options(OptionsKind::reverse_sequence);
  return [steps = options.scalar<int>(0), batch = options.scalar<int>(1)](OpInputs& in) {
    const int rank = in[0].rank();
    std::vector<int> order{normalize_axis("batch_dim", batch, rank), normalize_axis("seq_dim", steps, rank)};
    if (order[0] == order[1]) throw invalid_argument("seq_dim is {}, expected another axis than batch_dim", steps);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != order[0] && axis != order[1]) order.push_back(axis);
    }
    std::vector<int> back(rank);
    for (int axis = 0; axis < rank; ++axis) back[order[axis]] = axis;
    expect_shape("the lengths", in[1], {in[0].shape()[batch]});
    const Tensor lengths = expand_dims(in[1], 1);
    const Tensor at = positions(in[0], in[0].shape()[steps]);
    return transpose(gather(transpose(in[0], order), where(at < lengths, lengths - 1 - at, at), {1, 1}), back);
  };
}

/// Sorts the slices by id. Each round then doubles the run of equal ids that a slice holds the product of, so the last
/// slice of each id ends with the product of all.
Tensor segment_products(const OpInputs& in) {
  const Shape item = axes_of(in[0].shape(), in[1].rank());
  expect_shape("the data", in[0], join_shapes({in[1].shape(), item}));
  const int segments = in.integer(2);
  const auto count = static_cast<int>(in[1].elements());
  const Tensor order = argsort(reshape(in[1], {count}));
  const Tensor ids = gather(reshape(in[1], {count}), order);
  Tensor products = gather(reshape(in[0], join_shapes({{count}, item})), order);
  for (std::int64_t reach = 1; reach < count; reach *= 2) {
    const Tensor earlier = positions(ids, count) - reach;
    const Tensor is_same = logical_and(earlier >= 0, gather(ids, earlier) == ids);
    products = where(as_column(is_same, products.rank()), products * gather(products, earlier), products);
  }
  const Tensor wanted = positions(ids, segments);
  const Tensor last = reshape(search_sorted(expand_dims(ids), expand_dims(wanted), Side::right), {segments}) - 1;
  const Tensor has_members = logical_and(last >= 0, gather(ids, last) == wanted);
  return where(as_column(has_members, products.rank()), gather(products, last), 1);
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
