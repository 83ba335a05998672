#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/tensor.h"
#include "runtime/formats/onnx/node.h"

// What ONNX's convolutions and pools share. Its tensors are `[batch, channels, spatial axes...]`.

namespace fragflow {

/// How a window moves along one axis: tap j of window o reads cell `o * stride + j * dilation - before`.
struct SlidingAxis {
  int cells = 0;
  int windows = 0;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;
  int after = 0;

  /// The cells from the first tap to the last.
  std::int64_t span() const { return std::int64_t{taps - 1} * dilation + 1; }
  /// The same from the first window's first tap to the last one's last.
  std::int64_t reach() const { return std::int64_t{windows - 1} * stride + span(); }
  /// The cell of each tap of each window, `[taps, windows]`.
  Tensor positions(const Backend& backend) const;
};
using SlidingAxes = std::vector<SlidingAxis>;

/// The attributes that describe a window.
struct OnnxWindow {
  explicit OnnxWindow(const OnnxNode& node);

  /// The axes as the attributes give them, without their cells and windows, and without automatic padding.
  SlidingAxes axes_for(const Shape& taps) const;
  /// The windows over spatial axes of these lengths.
  SlidingAxes slide(const Shape& cells, const Shape& taps) const;
  /// Shares out padding between the two ends, as `auto_pad` says.
  void share_padding(SlidingAxis& axis, std::int64_t total) const;
  bool pads_to_same() const { return auto_pad.starts_with("SAME"); }

  std::string_view auto_pad;
  std::vector<int> kernel_shape;
  std::vector<int> strides;
  std::vector<int> dilations;
  std::vector<int> pads;
  /// Only pools have it, and set it.
  bool ceil_mode = false;
};

/// One field of each axis.
Shape each_axis(const SlidingAxes& axes, int SlidingAxis::*field);

/// A field for an op over `N` axes. If there are fewer, the first ones are 1.
template <int N>
Extent<N> extent_of(const SlidingAxes& axes, int SlidingAxis::*field) {
  Extent<N> extent = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) extent[N - axes.size() + i] = axes[i].*field;
  return extent;
}

/// The padding that gives each axis its number of windows, for an op over images or volumes.
Padding padding_of(const SlidingAxes& axes);

/// The lengths after the batch and the channels, of which there must be one at least.
Shape spatial_shape(std::string_view name, const Tensor& x);

/// `x` with its channels last, and a sequence as an image of one row.
Tensor to_image(const Tensor& x);
/// Undoes `to_image` of a tensor of this rank.
Tensor from_image(const Tensor& image, int rank);

/// What each tap of each window reads: `[taps, windows]` take the place of `axis`.
Tensor window_taps(const Tensor& x, int axis, const SlidingAxis& sliding, double outside = 0);

}  // namespace fragflow
