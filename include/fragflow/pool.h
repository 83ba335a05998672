/// @file
/// Max and average pooling.

#pragma once

#include "fragflow/conv_info.h"
#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of pooling over `N` spatial axes. Padding takes no part in a maximum or an average.
template <int N>
struct PoolOptions {
  Extent<N> filter_size;                               ///< The cells of a window.
  Extent<N> strides = 1;                               ///< The cells from one window to the next.
  Padding pad = Padding::valid();                      ///< What a window may cover beyond the edges.
  DataFormat data_format = DataFormat::channels_last;  ///< Where the channels lie.
};
using Pool2DOptions = PoolOptions<2>;  ///< Options of pooling images.
using Pool3DOptions = PoolOptions<3>;  ///< Options of pooling volumes.

/// The maximum of each window of an image. On a tie, the gradient goes to the first cell.
Tensor max_pool(const Tensor& x, const Pool2DOptions& options);
/// The mean of each window of an image.
Tensor avg_pool(const Tensor& x, const Pool2DOptions& options);
/// The maximum of each window of a volume. On a tie, the gradient goes to the first cell.
Tensor max_pool3d(const Tensor& x, const Pool3DOptions& options);
/// The mean of each window of a volume.
Tensor avg_pool3d(const Tensor& x, const Pool3DOptions& options);

/// The result of `max_pool_with_argmax`.
struct MaxPoolResult {
  Tensor values;   ///< What `max_pool` gives.
  Tensor indices;  ///< `(row * width + column) * channels + channel` of each maximum.
};

/// `max_pool` of NHWC images, with where each maximum lies: in its image, or with `include_batch_in_index` in `x`.
MaxPoolResult max_pool_with_argmax(const Tensor& x, const Pool2DOptions& options, bool include_batch_in_index = false);

}  // namespace fragflow
FRAGFLOW_API_END
