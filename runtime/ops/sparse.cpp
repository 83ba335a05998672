#include "fragflow/sparse.h"

#include <algorithm>
#include <limits>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

// The host works out where values go. The values themselves stay on the GPU.

namespace fragflow {
namespace {

template <bool kMean>
Tensor sparse_segment_kernel(const Tensor& data, const Tensor& indices, const Tensor& segment_ids) {
  expect_min_rank("data", data.shape(), 1);
  const std::vector<int> rows = read_ints("indices", indices);
  expect_shape("segmentIds", segment_ids, indices.shape());
  const std::vector<int> ids = read_ints("segmentIds", segment_ids);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    expect_entry_below("indices", i, rows[i], data.shape()[0]);
    if (ids[i] < (i == 0 ? 0 : ids[i - 1])) {
      throw invalid_argument("segmentIds[{}] is {}, expected ids that ascend from 0", i, ids[i]);
    }
  }
  const int segments = ids.empty() ? 0 : checked_length("the number of segments", ids.back() + 1LL);
  Tensor sums = unsorted_segment_sum(gather(data, indices), segment_ids, segments);
  if (!kMean) return sums;
  const Shape per_segment = with_length(with_rank({}, data.rank()), 0, segments);
  return sums / reshape(maximum(bincount(segment_ids, segments), 1), per_segment);
}

// Checks and reads coordinates `[count, rank]`.
std::vector<int> read_coordinates(std::string_view name, const Tensor& indices, int rank) {
  expect_dtype(name, indices, kInt);
  expect_rank(name, indices.shape(), 2);
  expect_shape(name, indices, {indices.shape()[0], rank});
  return indices.to_vector<int>();
}

Tensors fill_empty_rows_kernel(const Backend& backend, const Tensor& values, const Tensor& indices,
                               const Tensor& dense_shape, const Tensor& default_value) {
  const Shape dense = read_ints("denseShape", dense_shape);
  expect_min_rank("the tensor of denseShape", dense, 1);
  expect_at_least("denseShape[0]", dense[0], 0);
  const std::size_t rank = dense.rank();
  const std::vector<int> coordinates = read_coordinates("indices", indices, dense.rank());
  const int count = indices.shape()[0];
  expect_shape("values", values, {count});
  expect_shape("defaultValue", default_value, {});
  expect_dtype("defaultValue", default_value, {values.dtype()});
  expect_host_entries("the indices", (std::int64_t{dense[0]} + count) * dense.rank());

  std::vector<int> places(dense[0]);  // First the entries of each row, then where its next entry goes.
  for (int i = 0; i < count; ++i) {
    expect_entry_below("the rows of indices", i, coordinates[i * rank], dense[0]);
    ++places[coordinates[i * rank]];
  }
  std::vector<bool> empty_rows;
  std::vector<int> filled;
  for (int row = 0; row < dense[0]; ++row) {
    const std::size_t start = filled.size();
    empty_rows.push_back(places[row] == 0);
    filled.resize(start + std::max(places[row], 1) * rank);
    filled[start] = row;
    places[row] = static_cast<int>(start / rank);
  }
  std::vector<int> sources(filled.size() / rank, count);
  std::vector<int> reverse_map(count);
  for (int i = 0; i < count; ++i) {
    reverse_map[i] = places[coordinates[i * rank]]++;
    sources[reverse_map[i]] = i;
    std::copy_n(&coordinates[i * rank], rank, &filled[reverse_map[i] * rank]);
  }
  return {backend.tensor({static_cast<int>(sources.size()), dense.rank()}, filled),
          gather(concat({values, expand_dims(default_value)}), upload_ints(backend, sources)),
          backend.tensor({dense[0]}, empty_rows), upload_ints(backend, reverse_map)};
}

// A sparse tensor's dense form may be far past the limit of a tensor's elements.
Tensors sparse_reshape_kernel(const Backend& backend, const Tensor& indices, const Tensor& input_shape,
                              const Tensor& new_shape) {
  const Shape from = read_ints("inputShape", input_shape);
  for (const int length : from) expect_at_least("an entry of inputShape", length, 0);
  if (from.elements() == std::numeric_limits<std::int64_t>::max()) {
    throw resource_exhausted("inputShape is {}, past the limit of 2^63 elements", from);
  }
  const Shape to = resolve_shape("newShape", read_ints("newShape", new_shape), from);
  const std::vector<int> coordinates = read_coordinates("inputIndices", indices, from.rank());
  const Shape shape{indices.shape()[0], to.rank()};
  expect_host_entries("the indices", shape.elements());

  std::vector<int> reshaped(shape.elements());
  for (int i = 0; i < shape[0]; ++i) {
    std::int64_t index = 0;
    for (int axis = 0; axis < from.rank(); ++axis) {
      const int entry = i * from.rank() + axis;
      expect_entry_below("the flattened inputIndices", entry, coordinates[entry], from[axis]);
      index = index * from[axis] + coordinates[entry];
    }
    for (int axis = to.rank() - 1; axis >= 0; --axis) {
      reshaped[i * to.rank() + axis] = static_cast<int>(index % to[axis]);
      index /= to[axis];
    }
  }
  return {backend.tensor(shape, reshaped), upload_ints(backend, to.dims())};
}

constexpr OpDef kSparseSegmentSum{.name = "SparseSegmentSum",
                                  .inputs = {"data", "indices", "segmentIds"},
                                  .dtypes = kNumeric,
                                  .run = kernel<sparse_segment_kernel<false>>,
                                  .width = WidthRule::widens,
                                  .reads_back = true};

constexpr OpDef kSparseSegmentMean{.name = "SparseSegmentMean",
                                   .inputs = {"data", "indices", "segmentIds"},
                                   .run = kernel<sparse_segment_kernel<true>>,
                                   .width = WidthRule::widens,
                                   .reads_back = true};

constexpr OpDef kSparseFillEmptyRows{.name = "SparseFillEmptyRows",
                                     .inputs = {"values", "indices", "denseShape", "defaultValue"},
                                     .dtypes = kAnyDType,
                                     .run = kernel<fill_empty_rows_kernel>,
                                     .reads_back = true};

constexpr OpDef kSparseReshape{.name = "SparseReshape",
                               .inputs = {"inputIndices", "inputShape", "newShape"},
                               .dtypes = kInt,
                               .run = kernel<sparse_reshape_kernel>,
                               .reads_back = true,
                               .is_discrete = true};

}  // namespace

Tensor sparse_segment_sum(const Tensor& data, const Tensor& indices, const Tensor& segment_ids) {
  return apply_op(kSparseSegmentSum, {data, indices, segment_ids});
}

Tensor sparse_segment_mean(const Tensor& data, const Tensor& indices, const Tensor& segment_ids) {
  return apply_op(kSparseSegmentMean, {data, indices, segment_ids});
}

SparseFillEmptyRowsResult sparse_fill_empty_rows(const Tensor& indices, const Tensor& values, const Tensor& dense_shape,
                                                 const Tensor& default_value) {
  const Tensors outputs = apply_all(kSparseFillEmptyRows, {values, indices, dense_shape, default_value});
  return {outputs[0], outputs[1], outputs[2], outputs[3]};
}

SparseReshapeResult sparse_reshape(const Tensor& indices, const Tensor& shape, const Tensor& new_shape) {
  const Tensors outputs = apply_all(kSparseReshape, {indices, shape, new_shape});
  return {outputs[0], outputs[1]};
}

void register_sparse(Registry& registry) {
  registry.add({&kSparseSegmentSum, &kSparseSegmentMean, &kSparseFillEmptyRows, &kSparseReshape});
}

}  // namespace fragflow
