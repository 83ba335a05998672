#pragma once

#include "fragflow/conv.h"
#include "programs/window_walk.h"
#include "runtime/core/apply.h"

// What the windowed kernels share. They compute on channels-last tensors, with the geometry of a volume.

namespace fragflow {

/// Reads `pad`, `dimRoundingMode` and `dataFormat`, for a window over `axes` axes.
void read_window_fields(AttrReader& in, int axes, Padding& pad, DataFormat& data_format);

template <int N>
void fields(AttrReader& in, ConvOptions<N>& options) {
  in.optional("strides", options.strides).optional("dilations", options.dilations);
  read_window_fields(in, N, options.pad, options.data_format);
}

Shape to_channels_last(const Shape& shape, DataFormat format);
Shape from_channels_last(const Shape& shape, DataFormat format);
Tensor to_channels_last(const Tensor& x, DataFormat format);
Tensor from_channels_last(const Tensor& x, DataFormat format);

inline Conv3DInfo volume_info(const Shape& in_shape, const Window<2>& window, int out_channels) {
  return as_volume(compute_conv2d_info(in_shape, window, out_channels));
}
inline Conv3DInfo volume_info(const Shape& in_shape, const Window<3>& window, int out_channels) {
  return compute_conv3d_info(in_shape, window, out_channels);
}

/// The result's shape for a convolution or a pool of `x`, both with channels last. Any length may be unknown.
template <int N>
Shape windowed_shape(const Shape& x, const Window<N>& window, int out_channels);

}  // namespace fragflow
