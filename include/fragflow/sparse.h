/// @file
/// Sparse and ragged tensors.
///
/// Sparse tensors as `[count, rank]` int32 coordinates with `count` values, and ragged tensors as flat values with
/// int32 row splits: row `i` runs from `splits[i]` up to `splits[i + 1]`.

#pragma once

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A tensor of `shape` with `values` (a vector, or one for all) at `indices`, and elsewhere the scalar
/// `default_value`, or 0. Indices out of range are skipped, and of equal ones the last wins.
Tensor sparse_to_dense(const Tensor& indices, const Tensor& values, const Shape& shape,
                       const Tensor& default_value = {});

/// Sums the rows `indices` of `data` by their ascending `segment_ids`. Waits for the GPU.
Tensor sparse_segment_sum(const Tensor& data, const Tensor& indices, const Tensor& segment_ids);
/// `sparse_segment_sum` with means in place of sums. An empty segment gives zeros.
Tensor sparse_segment_mean(const Tensor& data, const Tensor& indices, const Tensor& segment_ids);

/// The result of `sparse_fill_empty_rows`.
struct SparseFillEmptyRowsResult {
  Tensor indices;            ///< Of the old entries and the new.
  Tensor values;             ///< Of the same.
  Tensor empty_rows;         ///< For each row, whether it was empty.
  Tensor reverse_index_map;  ///< Where each of the old entries went.
};

/// Orders the entries by row, and gives each empty row `default_value` in its first place. Waits for the GPU.
SparseFillEmptyRowsResult sparse_fill_empty_rows(const Tensor& indices, const Tensor& values, const Tensor& dense_shape,
                                                 const Tensor& default_value);

/// The result of `sparse_reshape`.
struct SparseReshapeResult {
  Tensor indices;  ///< Of each entry, in the new shape.
  Tensor shape;    ///< With any -1 worked out.
};

/// The coordinates that the entries have after a reshape. Both shapes are int32 vectors. Waits for the GPU.
SparseReshapeResult sparse_reshape(const Tensor& indices, const Tensor& shape, const Tensor& new_shape);

/// Rows of different lengths.
struct RaggedTensor {
  Tensors splits;  ///< One vector for each ragged axis, outermost first.
  Tensor values;   ///< The rows, end to end.
};

/// The rows of `ragged` at `indices`. An index out of range is an error. Waits for the GPU.
RaggedTensor ragged_gather(const RaggedTensor& ragged, const Tensor& indices);
/// One row for each start, which counts by its delta up to its limit. Each is a vector or a scalar. Waits for the GPU.
RaggedTensor ragged_range(const Tensor& starts, const Tensor& limits, const Tensor& deltas);
/// Pads the rows with `default_value`, or 0, to the longest, or pads and cuts them to `shape`, where a length of -1
/// means the longest. Waits for the GPU.
Tensor ragged_to_dense(const RaggedTensor& ragged, const Tensor& default_value = {}, const Shape& shape = {});

}  // namespace fragflow
FRAGFLOW_API_END
