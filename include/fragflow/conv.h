/// @file
/// Convolutions, their transposes and filter gradients, and greyscale morphology.

#pragma once

#include "fragflow/conv_info.h"
#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of a convolution over `N` spatial axes. `data_format` applies to images and their gradients, not to filters.
template <int N>
struct ConvOptions {
  Extent<N> strides = 1;                               ///< The cells from one window to the next.
  Padding pad = Padding::valid();                      ///< Filled with zeros; in morphology it takes no part.
  Extent<N> dilations = 1;                             ///< The cells from one tap to the next.
  DataFormat data_format = DataFormat::channels_last;  ///< Where the channels lie.
  /// The groups of channels, which each see only their own. They follow from the shapes; unless 0, this must agree.
  int groups = 0;
};
using Conv1DOptions = ConvOptions<1>;  ///< Options of `conv1d`.
using Conv2DOptions = ConvOptions<2>;  ///< Options of the convolutions and morphology of images.
using Conv3DOptions = ConvOptions<3>;  ///< Options of the convolutions of volumes.

/// Correlates sequences with a `[width, in / groups, out]` filter.
Tensor conv1d(const Tensor& x, const Tensor& filter, const Conv1DOptions& options = {});

/// Correlates images with a `[height, width, in / groups, out]` filter.
Tensor conv2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options = {});
/// The transposed convolution: the gradient of `conv2d` for an input of `output_shape`.
Tensor conv2d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                        const Conv2DOptions& options = {});
/// The gradient of `conv2d` for its filter.
Tensor conv2d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                              const Conv2DOptions& options = {});

/// Correlates volumes with a `[depth, height, width, in / groups, out]` filter.
Tensor conv3d(const Tensor& x, const Tensor& filter, const Conv3DOptions& options = {});
/// The transposed convolution: the gradient of `conv3d` for an input of `output_shape`.
Tensor conv3d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                        const Conv3DOptions& options = {});
/// The gradient of `conv3d` for its filter.
Tensor conv3d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                              const Conv3DOptions& options = {});

/// Correlates each channel with its own filters, `[height, width, channels, multiplier]`.
Tensor depthwise_conv2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options = {});
/// The transposed convolution: the gradient of `depthwise_conv2d` for an input of `output_shape`.
Tensor depthwise_conv2d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                                  const Conv2DOptions& options = {});
/// The gradient of `depthwise_conv2d` for its filter.
Tensor depthwise_conv2d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                                        const Conv2DOptions& options = {});
/// A depthwise convolution, then a 1 x 1 one.
Tensor separable_conv2d(const Tensor& x, const Tensor& depthwise_filter, const Tensor& pointwise_filter,
                        const Conv2DOptions& options = {});

/// Greyscale dilation: the maximum of `x + filter` over each window, for a `[height, width, channels]` filter.
Tensor dilation2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options = {});
/// Greyscale erosion: the minimum of `x` less the reflected filter over each window.
Tensor erosion2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
