#include "programs/scatter.h"

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/sparse.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// The updates of each segment, as programs/scatter.h describes. Ids out of range fall before or after every run.
struct SegmentRuns {
  SegmentRuns(const Tensor& ids, int segments)
      : order{argsort(ids)},
        starts{search_sorted(
            gather(ids, order),
            ids.backend().arange(0, checked_length("the number of segments", segments + 1LL), 1, DType::int32))} {}

  Tensor order;
  Tensor starts;
};

struct SegmentSumAttrs {
  int segments = 0;
};

void fields(AttrReader& in, SegmentSumAttrs& attrs) { in.required("numSegments", attrs.segments); }

Tensor segment_sum_kernel(const Backend& backend, const Tensor& x, const Tensor& ids, const SegmentSumAttrs& attrs) {
  expect_dtype("segmentIds", ids, kInt);
  expect_shape("segmentIds", ids, axes_of(x.shape(), 0, ids.rank()));
  expect_at_least("numSegments", attrs.segments, 0);
  const Shape shape = join_shapes({{attrs.segments}, axes_of(x.shape(), ids.rank())});
  check_shape("the output", shape);
  if (shape.elements() == 0 || x.elements() == 0) return backend.zeros(shape, x.dtype());
  const int count = static_cast<int>(ids.elements());
  if (count > SegmentSumInfo::kMaxUpdates) {
    throw resource_exhausted("{} updates are past the limit of {}", count, SegmentSumInfo::kMaxUpdates);
  }
  const Tensor updates = as_words(x);
  const SegmentSumInfo info{count, attrs.segments, word_rows(x.shape(), x.dtype(), ids.rank()), updates.dtype()};
  const SegmentRuns runs{view_as(ids, {count}), attrs.segments};
  const Tensor chunk_sums = run(ChunkSumProgram{info}, {updates, runs.order});
  return from_words(run(SegmentSumProgram{info}, {updates, runs.order, runs.starts, chunk_sums}), x.dtype(), shape);
}

// Updates to the slices of a tensor, with both as lists of slices.
struct SliceUpdates {
  SliceUpdates(Tensor indices, const Tensor& updates, const Shape& shape) {
    // As in TensorFlow, a vector may list positions on the first axis.
    if (indices.rank() == 1 && updates.rank() == shape.rank()) indices = expand_dims(indices, 1);
    depth = coordinate_depth("indices", indices, shape);
    expect_shape("updates", updates,
                 join_shapes({axes_of(indices.shape(), 0, indices.rank() - 1), axes_of(shape, depth)}));
    targets = flatten_coordinates(indices, axes_of(shape, 0, depth));
    slices = reshape(updates, join_shapes({targets.shape(), as_rows(shape, depth)}));
    segments = span_of(shape, 0, depth);
  }

  Tensor targets;
  Tensor slices;
  int segments;
  int depth;  // The axes that an index covers.
};

struct ScatterAttrs {
  Shape shape;
};

void fields(AttrReader& in, ScatterAttrs& attrs) { in.required("shape", attrs.shape); }

Tensor scatter_nd_kernel(const Tensor& updates, const Tensor& indices, const ScatterAttrs& attrs) {
  if (updates.dtype() == DType::boolean) {
    return cast(scatter_nd_kernel(cast(updates, DType::int32), indices, attrs), DType::boolean);
  }
  check_shape("shape", attrs.shape);
  const SliceUpdates list{indices, updates, attrs.shape};
  return reshape(unsorted_segment_sum(list.slices, list.targets, list.segments), attrs.shape);
}

// `background` is a scalar, or has the result's shape.
Tensor overwrite_slices(const Tensor& background, const Tensor& indices, const Tensor& updates, const Shape& shape) {
  const SliceUpdates list{indices, updates, shape};
  if (updates.elements() == 0 || shape.elements() == 0) return broadcast_to(background, shape);
  const SegmentRuns runs{list.targets, list.segments};
  const Tensor winners = run(LastUpdateProgram{list.segments}, {runs.order, runs.starts});
  Shape per_slice = shape;
  for (int axis = list.depth; axis < shape.rank(); ++axis) per_slice[axis] = 1;
  return where(reshape(winners >= 0, per_slice), reshape(gather(list.slices, winners), shape), background);
}

Tensor scatter_update_kernel(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  expect_dtype("updates", updates, {tensor.dtype()});
  return overwrite_slices(tensor, indices, updates, tensor.shape());
}

struct SparseToDenseAttrs : ScatterAttrs {};

void fields(AttrReader& in, SparseToDenseAttrs& attrs) { in.required("outputShape", attrs.shape); }

Tensor sparse_to_dense_kernel(const Backend& backend, const Tensor& values, const Tensor& indices,
                              const Tensor& default_value, const SparseToDenseAttrs& attrs) {
  check_shape("outputShape", attrs.shape);
  expect_dtype("sparseIndices", indices, kInt);
  const int count = indices.rank() == 0 ? 1 : indices.shape()[0];
  const Shape coordinates{count, attrs.shape.rank()};
  if (indices.rank() > 1 || attrs.shape.rank() != 1) expect_shape("sparseIndices", indices, coordinates);
  if (values.rank() > 0) expect_shape("sparseValues", values, {count});
  const Tensor background = default_value.defined() ? default_value : backend.zeros({}, values.dtype());
  expect_shape("defaultValue", background, {});
  expect_dtype("defaultValue", background, {values.dtype()});
  return overwrite_slices(background, reshape(indices, coordinates), broadcast_to(values, {count}), attrs.shape);
}

struct BincountAttrs {
  int size = 0;
  bool binary_output = false;
};

void fields(AttrReader& in, BincountAttrs& attrs) {
  in.required("size", attrs.size).optional("binaryOutput", attrs.binary_output);
}

// Counts each of the rows of `x` apart, whose shape is `rows`. Empty weights count as none, but set the dtype.
Tensor count_bins(const Tensor& x, const Tensor& weights, const Shape& rows, const BincountAttrs& attrs) {
  expect_at_least("size", attrs.size, 0);
  const Shape shape = join_shapes({rows, {attrs.size}});
  check_shape("the output", shape);
  const bool weighted = weights.defined() && weights.elements() > 0;
  if (weights.defined()) expect_dtype("weights", weights, kNumeric);
  if (weighted) expect_shape("weights", weights, x.shape());

  const Tensor ids = flatten_batched(x, static_cast<int>(rows.elements()), attrs.size);
  const Tensor amounts = weighted && !attrs.binary_output ? reshape(weights, ids.shape()) : ones_like(ids);
  const Tensor sums = reshape(unsorted_segment_sum(amounts, ids, static_cast<int>(shape.elements())), shape);
  return cast(attrs.binary_output ? sums > 0 : sums, weights.defined() ? weights.dtype() : DType::float32);
}

Tensor bincount_kernel(const Tensor& x, const Tensor& weights, const BincountAttrs& attrs) {
  return count_bins(x, weights, {}, attrs);
}

Tensor dense_bincount_kernel(const Tensor& x, const Tensor& weights, const BincountAttrs& attrs) {
  if (x.rank() > 2) throw invalid_argument("x has shape {}, expected rank 1 or 2", x.shape());
  return count_bins(x, weights, axes_of(x.shape(), 0, x.rank() == 2 ? 1 : 0), attrs);
}

}  // namespace

Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids, int num_segments) {
  return run_kernel("UnsortedSegmentSum", {x, segment_ids}, SegmentSumAttrs{num_segments});
}

Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  return run_kernel("ScatterNd", {updates, indices}, ScatterAttrs{shape});
}

Tensor tensor_scatter_update(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return run_kernel("TensorScatterUpdate", {tensor, indices, updates});
}

Tensor sparse_to_dense(const Tensor& indices, const Tensor& values, const Shape& shape, const Tensor& default_value) {
  return run_kernel("SparseToDense", {values, indices, default_value}, SparseToDenseAttrs{{shape}});
}

Tensor bincount(const Tensor& x, int size, const BincountOptions& options) {
  return run_kernel("Bincount", {x, options.weights}, BincountAttrs{size, options.binary_output});
}

Tensor dense_bincount(const Tensor& x, int size, const BincountOptions& options) {
  return run_kernel("DenseBincount", {x, options.weights}, BincountAttrs{size, options.binary_output});
}

void register_scatter(Registry& registry) {
  constexpr DTypes kSummable{DType::float32, DType::int32, DType::complex64};
  add_linear(registry, {"UnsortedSegmentSum", {"x", "segmentIds"}, kSummable, kernel(segment_sum_kernel)},
             [](const Backprop& g) { return gather(g.dy, g.saved("segmentIds")); });
  add_composite(registry, {"ScatterNd", {"updates", "indices"}, kAnyDType, kernel(scatter_nd_kernel)});
  add_composite(registry,
                {"TensorScatterUpdate", {"tensor", "indices", "updates"}, kAnyDType, kernel(scatter_update_kernel)});
  add_composite(
      registry,
      {"SparseToDense", {"sparseValues", "sparseIndices", "defaultValue?"}, kAnyDType, kernel(sparse_to_dense_kernel)});
  add_composite(registry, {"Bincount", {"x", "weights?"}, kInt, kernel(bincount_kernel)});
  add_composite(registry, {"DenseBincount", {"x", "weights?"}, kInt, kernel(dense_bincount_kernel)});
}

}  // namespace fragflow
