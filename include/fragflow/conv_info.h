/// @file
/// The geometry of windowed ops: sizes, strides, dilations and padding.

#pragma once

#include <array>
#include <concepts>
#include <utility>
#include <vector>

#include "fragflow/shape.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// One number per spatial axis, outermost first. A single number stands for every axis.
template <int N>
struct Extent : std::array<int, N> {
  /// The same number on every axis.
  constexpr Extent(int all = 0) : std::array<int, N>{} { this->fill(all); }
  /// A number for each axis.
  template <std::same_as<int>... Ints>
  requires(sizeof...(Ints) == N && N > 1) constexpr Extent(Ints... each) : std::array<int, N>{each...} {}
};
using Extent2 = Extent<2>;  ///< Height and width.
using Extent3 = Extent<3>;  ///< Depth, height and width.

/// How a fractional number of windows becomes an output size. `round` takes a half up.
enum class Rounding { floor, round, ceil };

/// Where the channel axis of an image or a volume lies: NHWC and NDHWC, or NCHW and NCDHW.
enum class DataFormat { channels_last, channels_first };

/// The cells that a window may cover beyond its input's edges.
struct Padding {
  /// None.
  static Padding valid() { return {}; }
  /// As much as makes the output `ceil(size / stride)` long, with the odd cell at the end.
  static Padding same() { return {.is_same = true}; }
  /// The same number of cells on every side.
  static Padding uniform(int cells, Rounding rounding = Rounding::floor) {
    return {.cells = {{cells, cells}}, .rounding = rounding};
  }
  /// A `{before, after}` pair for each spatial axis.
  static Padding sides(std::vector<std::array<int, 2>> cells, Rounding rounding = Rounding::floor) {
    return {.cells = std::move(cells), .rounding = rounding};
  }

  bool is_same = false;                     ///< Whether the cells follow from the input's size.
  std::vector<std::array<int, 2>> cells{};  ///< Otherwise no pair, one pair for all axes, or one for each.
  Rounding rounding = Rounding::floor;      ///< What a window then overhangs is more padding.
};

/// How a window moves over `N` spatial axes.
template <int N>
struct Window {
  Extent<N> filter_size;           ///< The taps on each axis.
  Extent<N> strides = 1;           ///< The cells from one window to the next.
  Extent<N> dilations = 1;         ///< The cells from one tap to the next.
  Padding pad = Padding::valid();  ///< What a window may cover beyond the edges.
};

/// The geometry of a windowed op. On each axis, tap j of output o reads cell `o * stride + j * dilation - pad_before`.
template <int N>
struct ConvInfo {
  int batch = 0;          ///< The number of images or volumes.
  int in_channels = 0;    ///< Of the input.
  int out_channels = 0;   ///< Of the output.
  Extent<N> in_size;      ///< The input's spatial axes.
  Extent<N> out_size;     ///< The output's.
  Extent<N> filter_size;  ///< As in the `Window`.
  Extent<N> strides;      ///< As in the `Window`.
  Extent<N> dilations;    ///< As in the `Window`.
  Extent<N> pad_before;   ///< The padding ahead of the first cell.
  Shape in_shape;         ///< Channels last.
  Shape out_shape;        ///< Channels last.
};
using Conv2DInfo = ConvInfo<2>;  ///< The geometry of an op on NHWC images.
using Conv3DInfo = ConvInfo<3>;  ///< The geometry of an op on NDHWC volumes.

/// Checks a window against an NHWC shape and works out the geometry.
Conv2DInfo compute_conv2d_info(const Shape& in_shape, const Window<2>& window, int out_channels);
/// Checks a window against an NDHWC shape and works out the geometry.
Conv3DInfo compute_conv3d_info(const Shape& in_shape, const Window<3>& window, int out_channels);

}  // namespace fragflow
FRAGFLOW_API_END
