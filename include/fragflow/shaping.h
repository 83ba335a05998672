/// @file
/// Reshaping, slicing, padding, joining and splitting.
///
/// Ops that move elements without looking at them. They take every dtype. A negative axis counts from the end.

#pragma once

#include <array>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A `{before, after}` pair for each axis.
using Paddings = std::vector<std::array<int, 2>>;

/// The same elements under another shape, one of whose lengths may be -1 for "the rest". It draws nothing.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Inserts an axis of length 1, which is axis `axis` of the result.
Tensor expand_dims(const Tensor& x, int axis = 0);
/// Drops the given axes, which must have length 1; with none given, all axes of length 1.
Tensor squeeze(const Tensor& x, const std::vector<int>& axes = {});
/// Axis `i` of the result is axis `perm[i]` of `x`. With no `perm`, the axes are reversed.
Tensor transpose(const Tensor& x, const std::vector<int>& perm = {});
/// Repeats `x` along new leading axes and its axes of length 1, by NumPy's rule.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// The shape that two shapes broadcast to, with all three as int32 vectors. Waits for the GPU.
Tensor broadcast_args(const Tensor& s0, const Tensor& s1);
/// Repeats `x` `reps[i]` times along each axis `i`.
Tensor tile(const Tensor& x, const std::vector<int>& reps);
/// Reverses the given axes.
Tensor reverse(const Tensor& x, const std::vector<int>& axes);

/// `size[i]` elements from `begin[i]` on each axis, or all the rest for a size of -1. Axes left out are kept whole.
Tensor slice(const Tensor& x, const std::vector<int>& begin, const std::vector<int>& size = {});

/// Options of `strided_slice`, as in TensorFlow. Bit `i` of a mask is about entry `i` of `begin`, `end` and `strides`.
struct StridedSliceOptions {
  std::vector<int> begin{};    ///< The first position of each entry.
  std::vector<int> end{};      ///< The position that each stops before.
  std::vector<int> strides{};  ///< Ones if empty.
  int begin_mask = 0;          ///< Entries that start from the edge, whatever `begin` says.
  int end_mask = 0;            ///< Entries that run to the edge, whatever `end` says.
  int ellipsis_mask = 0;       ///< The one entry that stands for as many whole axes as it takes.
  int new_axis_mask = 0;       ///< Entries that insert an axis of length 1.
  int shrink_axis_mask = 0;    ///< Entries that take the element at `begin` and drop the axis.
};

/// Python's `x[begin:end:stride, ...]`: negative bounds count from the end, and bounds out of range are clamped.
Tensor strided_slice(const Tensor& x, const StridedSliceOptions& options);

/// Surrounds `x` with `value`.
Tensor pad(const Tensor& x, const Paddings& paddings, double value = 0);

/// How `mirror_pad` extends `1 2 3` by two on the left.
enum class MirrorMode {
  reflect,    ///< `3 2 1 2 3`
  symmetric,  ///< `2 1 1 2 3`
};

/// Surrounds `x` with its mirror image.
Tensor mirror_pad(const Tensor& x, const Paddings& paddings, MirrorMode mode = MirrorMode::reflect);

/// Joins tensors along an axis. Their other axes and their dtypes must agree.
Tensor concat(const Tensors& tensors, int axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const Tensors& tensors, int axis = 0);
/// One tensor for each position on an axis, without that axis.
Tensors unstack(const Tensor& x, int axis = 0);
/// Cuts an axis into `count` equal parts.
Tensors split(const Tensor& x, int count, int axis = 0);
/// Cuts an axis into parts of the given lengths, one of which may be -1 for "the rest".
Tensors split_sizes(const Tensor& x, const std::vector<int>& sizes, int axis = 0);

/// Moves the channels of images into blocks of `block_size` x `block_size` pixels.
Tensor depth_to_space(const Tensor& x, int block_size, DataFormat data_format = DataFormat::channels_last);
/// The inverse of `depth_to_space`.
Tensor space_to_depth(const Tensor& x, int block_size, DataFormat data_format = DataFormat::channels_last);
/// Pads the axes after the batch with zeros, and moves each position within a block to a batch of its own.
Tensor space_to_batch(const Tensor& x, const std::vector<int>& block_shape, const Paddings& paddings);
/// The inverse of `space_to_batch`.
Tensor batch_to_space(const Tensor& x, const std::vector<int>& block_shape, const Paddings& crops);

/// A tensor with the axes of `x` twice, which holds `x` on its diagonal and zeros elsewhere.
Tensor diag(const Tensor& x);

}  // namespace fragflow
FRAGFLOW_API_END
