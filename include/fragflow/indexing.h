/// @file
/// Gathering, scattering, counting and sorting.
///
/// Ops that take or give int32 indices. Indices stay on the GPU, so one that is out of range, a negative one included,
/// is no error: reading through it gives zeros, and writing through it is skipped.

#pragma once

#include <cstdint>
#include <optional>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of `gather`.
struct GatherOptions {
  int axis = 0;        ///< The axis of `x` that the indices pick from.
  int batch_dims = 0;  ///< The leading axes that `x` and `indices` share. At most `axis`.
};

/// The slices of `x` at `indices`, whose axes take the place of `axis`.
Tensor gather(const Tensor& x, const Tensor& indices, const GatherOptions& options = {});
/// The slices of `x` whose leading coordinates are listed along the last axis of `indices`.
Tensor gather_nd(const Tensor& x, const Tensor& indices);
/// Zeros of `shape`, with the slices of `updates` added where `gather_nd` would read them.
Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape);
/// `tensor` with slices replaced by `updates`. Of updates to the same place, the last one wins.
Tensor tensor_scatter_update(const Tensor& tensor, const Tensor& indices, const Tensor& updates);

/// Options of `one_hot`.
struct OneHotOptions {
  double on_value = 1;           ///< At the index.
  double off_value = 0;          ///< Elsewhere.
  DType dtype = DType::float32;  ///< float32, int32 or bool.
};

/// Adds a last axis of length `depth`, with the on value at each index and the off value elsewhere.
Tensor one_hot(const Tensor& indices, int depth, const OneHotOptions& options = {});

/// Sums the slices of `x` by their ids, whose shape is the start of `x`'s, into `num_segments` slices.
Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids, int num_segments);

/// Options of `bincount` and `dense_bincount`.
struct BincountOptions {
  Tensor weights{};            ///< What each value counts for, in the shape of `x`; by default a float 1.
  bool binary_output = false;  ///< Gives 1 for every value that occurs, whatever its count or weight.
};

/// How often each value from 0 to `size - 1` occurs in `x`. The result has the dtype of the weights.
Tensor bincount(const Tensor& x, int size, const BincountOptions& options = {});
/// `bincount` of a vector, or of each row of a matrix.
Tensor dense_bincount(const Tensor& x, int size, const BincountOptions& options = {});

/// Where `search_sorted` puts a value among its equals.
enum class Side { left, right };

/// For each of `values`, the position in the same row of `sorted` at which inserting it keeps the row ascending.
Tensor search_sorted(const Tensor& sorted, const Tensor& values, Side side = Side::left);

/// The result of `top_k`.
struct TopKResult {
  Tensor values;   ///< With a last axis of length `k`.
  Tensor indices;  ///< Where each lies on the last axis of `x`.
};

/// The `k` largest values along the last axis, largest first. Of equals, the lower index comes first; NaN is largest.
TopKResult top_k(const Tensor& x, int k = 1);

/// Options of `sort` and `argsort`.
struct SortOptions {
  int axis = -1;            ///< A negative one counts from the end.
  bool descending = false;  ///< Puts the largest first.
};

/// The values in order along an axis. NaN is largest.
Tensor sort(const Tensor& x, const SortOptions& options = {});
/// The indices that sort `x` along an axis. Equal values keep their order.
Tensor argsort(const Tensor& x, const SortOptions& options = {});

/// The result of `unique`.
struct UniqueResult {
  Tensor values;   ///< The distinct slices, in order of first occurrence.
  Tensor indices;  ///< For each slice of `x`, its position among them.
};

/// The distinct slices of `x` along an axis. Waits for the GPU.
UniqueResult unique(const Tensor& x, int axis = 0);

/// The coordinates of the true or non-zero elements, one row each, in row-major order. Waits for the GPU.
Tensor argwhere(const Tensor& condition);

/// Options of `multinomial`.
struct MultinomialOptions {
  bool normalized = false;              ///< Whether the input holds probabilities rather than logits.
  std::optional<std::uint64_t> seed{};  ///< Without one, each call takes the next of the backend's own sequence.
};

/// Draws `samples` class indices from a vector of logits, or from each row of a matrix of them.
Tensor multinomial(const Tensor& logits, int samples, const MultinomialOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
