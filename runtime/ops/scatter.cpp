#include "runtime/ops/scatter.h"

#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/sparse.h"
#include "programs/scatter.h"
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

TensorType segment_sum_type(const Tensor& x, const Tensor& ids, const SegmentSumAttrs& attrs) {
  expect_dtype("segmentIds", ids, kInt);
  expect_shape("segmentIds", ids, axes_of(x.shape(), 0, ids.rank()));
  expect_at_least("numSegments", attrs.segments, 0);
  const Shape shape = join_shapes({{attrs.segments}, axes_of(x.shape(), ids.rank())});
  expect_lengths("the output", shape);
  return {x.dtype(), shape};
}

Tensor segment_sum_kernel(const Backend& backend, const Tensor& x, const Tensor& ids, const TensorType& result,
                          const SegmentSumAttrs& attrs) {
  const Shape& shape = result.shape;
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

Tensor segment_sum_gradient(const Backprop& g) { return gather(g.dy, g.saved("segmentIds")); }

TensorType last_updates_type(const SegmentSumAttrs& attrs) { return {DType::int32, {attrs.segments}}; }

// For each segment, the position of the last id that names it, or -1.
Tensor last_updates_kernel(const Tensor& ids, const SegmentSumAttrs& attrs) {
  const SegmentRuns runs{ids, attrs.segments};
  return run(LastUpdateProgram{attrs.segments}, {runs.order, runs.starts});
}

constexpr OpDef kLastUpdates{.name = "last_updates",
                             .inputs = {"ids"},
                             .dtypes = kInt,
                             .infer = infer<last_updates_type>,
                             .run = kernel<last_updates_kernel>};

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
  const Tensor winners = apply_op(kLastUpdates, {list.targets}, SegmentSumAttrs{list.segments});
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

// Empty weights count as none, but set the dtype.
bool has_bin_weights(const Shape& weights) { return std::ranges::count(weights, 0) == 0; }

// With `kByRow`, each row of a matrix is counted apart.
template <bool kByRow>
TensorType bincount_type(const Tensor& x, const Tensor& weights, const BincountAttrs& attrs) {
  if (kByRow && x.rank() > 2) throw invalid_argument("x has shape {}, expected rank 1 or 2", x.shape());
  expect_at_least("size", attrs.size, 0);
  const Shape shape = kByRow && x.rank() == 2 ? Shape{x.shape()[0], attrs.size} : Shape{attrs.size};
  expect_lengths("the output", shape);
  if (!weights.defined()) return {DType::float32, shape};
  expect_dtype("weights", weights, kNumeric);
  if (has_bin_weights(weights.shape())) expect_shape("weights", weights, x.shape());
  return {weights.dtype(), shape};
}

// The element of the counts that each value of `x` adds to.
Tensor bins_of(const Tensor& x, const Shape& counts) {
  return flatten_batched(x, span_of(counts, 0, counts.rank() - 1), counts[-1]);
}

Tensor bincount_kernel(const Tensor& x, const Tensor& weights, const TensorType& result, const BincountAttrs& attrs) {
  const Tensor ids = bins_of(x, result.shape);
  const bool weighted = weights.defined() && has_bin_weights(weights.shape()) && !attrs.binary_output;
  const Tensor amounts = weighted ? reshape(weights, ids.shape()) : ones_like(ids);
  const Tensor sums = unsorted_segment_sum(amounts, ids, static_cast<int>(result.shape.elements()));
  return view_as(cast(attrs.binary_output ? sums > 0 : sums, result.dtype), result.shape);
}

Tensor bincount_gradient(const Backprop& g) {
  if (!has_bin_weights(g.shape("weights")) || g.attrs<BincountAttrs>().binary_output) return {};
  return reshape(gather(reshape(g.dy, {-1}), bins_of(g.saved("x"), g.dy.shape())), g.shape("weights"));
}

constexpr OpDef kUnsortedSegmentSum{.name = "UnsortedSegmentSum",
                                    .inputs = {"x", "segmentIds"},
                                    .dtypes = kNumeric | kComplex,
                                    .infer = infer<segment_sum_type>,
                                    .run = kernel<segment_sum_kernel>,
                                    .gradients = {{"x", {"segmentIds"}, segment_sum_gradient}},
                                    .width = WidthRule::widens};

constexpr OpDef kScatterNd{.name = "ScatterNd",
                           .inputs = {"updates", "indices"},
                           .dtypes = kAnyDType,
                           .run = kernel<scatter_nd_kernel>,
                           .width = WidthRule::widens};

constexpr OpDef kTensorScatterUpdate{.name = "TensorScatterUpdate",
                                     .inputs = {"tensor", "indices", "updates"},
                                     .dtypes = kAnyDType,
                                     .run = kernel<scatter_update_kernel>};

constexpr OpDef kSparseToDense{.name = "SparseToDense",
                               .inputs = {"sparseValues", "sparseIndices", "defaultValue?"},
                               .dtypes = kAnyDType,
                               .run = kernel<sparse_to_dense_kernel>};

constexpr OpDef kBincount{.name = "Bincount",
                          .inputs = {"x", "weights?"},
                          .dtypes = kInt,
                          .infer = infer<bincount_type<false>>,
                          .run = kernel<bincount_kernel>,
                          .gradients = {{"weights", {"x"}, bincount_gradient}},
                          .width = WidthRule::widens};

}  // namespace

void fields(AttrReader& in, BincountAttrs& attrs) {
  in.required("size", attrs.size).optional("binaryOutput", attrs.binary_output);
}

constexpr OpDef kDenseBincount{.name = "DenseBincount",
                               .inputs = {"x", "weights?"},
                               .dtypes = kInt,
                               .infer = infer<bincount_type<true>>,
                               .run = kernel<bincount_kernel>,
                               .gradients = {{"weights", {"x"}, bincount_gradient}},
                               .width = WidthRule::widens};

Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids, int num_segments) {
  return apply_op(kUnsortedSegmentSum, {x, segment_ids}, SegmentSumAttrs{num_segments});
}

Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  return apply_op(kScatterNd, {updates, indices}, ScatterAttrs{shape});
}

Tensor tensor_scatter_update(const Tensor& tensor, const Tensor& indices, const Tensor& updates) {
  return apply_op(kTensorScatterUpdate, {tensor, indices, updates});
}

Tensor sparse_to_dense(const Tensor& indices, const Tensor& values, const Shape& shape, const Tensor& default_value) {
  return apply_op(kSparseToDense, {values, indices, default_value}, SparseToDenseAttrs{{shape}});
}

Tensor bincount(const Tensor& x, int size, const BincountOptions& options) {
  return apply_op(kBincount, {x, options.weights}, BincountAttrs{size, options.binary_output});
}

Tensor dense_bincount(const Tensor& x, int size, const BincountOptions& options) {
  return apply_op(kDenseBincount, {x, options.weights}, BincountAttrs{size, options.binary_output});
}

void register_scatter(Registry& registry) {
  registry.add(
      {&kUnsortedSegmentSum, &kScatterNd, &kTensorScatterUpdate, &kSparseToDense, &kBincount, &kDenseBincount});
}

}  // namespace fragflow
