#include "fragflow/conv_info.h"

#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow {
namespace {

/// Leaves shaders room to step a block past either edge without overflow.
constexpr std::int64_t kMaxWindowReach = std::int64_t{1} << 27;

template <int N>
void expect_window_range(std::string_view name, const Extent<N>& extent) {
  const Shape all{std::vector<int>{extent.begin(), extent.end()}};
  for (const int value : extent) {
    if (value < 1) throw invalid_argument("{} is {}, expected 1 or more on each axis", name, all);
    if (value > kMaxWindowReach) throw resource_exhausted("{} is {}, past the limit of {}", name, all, kMaxWindowReach);
  }
}

/// `numerator / stride` rounded as asked, also below 0.
std::int64_t rounded_ratio(std::int64_t numerator, std::int64_t stride, Rounding rounding) {
  const std::int64_t doubled = 2 * numerator + (rounding == Rounding::ceil    ? 2 * stride - 2
                                                : rounding == Rounding::round ? stride
                                                                              : 0);
  const auto [whole, rest] = std::div(doubled, 2 * stride);
  return rest < 0 ? whole - 1 : whole;
}

template <int N>
ConvInfo<N> compute_conv_info(const Shape& in_shape, const Window<N>& window, int out_channels) {
  if (in_shape.rank() != N + 2) throw invalid_argument("the input has shape {}, expected rank {}", in_shape, N + 2);
  check_shape("the input's shape", in_shape);
  expect_window_range("the window's size", window.filter_size);
  expect_window_range("strides", window.strides);
  expect_window_range("dilations", window.dilations);
  const auto& cells = window.pad.cells;
  if (cells.size() > 1 && cells.size() != N) throw invalid_argument("pad has {} pairs, expected {}", cells.size(), N);

  ConvInfo<N> conv{.batch = in_shape[0],
                   .in_channels = in_shape[-1],
                   .out_channels = out_channels,
                   .filter_size = window.filter_size,
                   .strides = window.strides,
                   .dilations = window.dilations,
                   .in_shape = in_shape,
                   .out_shape = in_shape};
  conv.out_shape[-1] = out_channels;
  std::int64_t taps = 1;
  for (int axis = 0; axis < N; ++axis) {
    const std::int64_t size = conv.in_size[axis] = in_shape[axis + 1];
    const std::int64_t stride = window.strides[axis];
    const std::int64_t span = std::int64_t{window.filter_size[axis] - 1} * window.dilations[axis] + 1;
    const auto [before, after] = cells.empty() ? std::array{0, 0} : cells[cells.size() == 1 ? 0 : axis];
    if (before < 0 || after < 0)
      throw invalid_argument("pad has [{},{}], expected 0 or more on each side", before, after);
    if (const std::int64_t reach = std::max<std::int64_t>({span, before, after}); reach > kMaxWindowReach) {
      throw resource_exhausted("the window or its padding spans {} cells, past the limit of {}", reach,
                               kMaxWindowReach);
    }
    const std::int64_t out = window.pad.is_same
                                 ? ceil_div(size, stride)
                                 : rounded_ratio(size + before + after - span, stride, window.pad.rounding) + 1;
    conv.out_shape[axis + 1] = conv.out_size[axis] =
        checked_length("the output's length", std::max<std::int64_t>(out, 0));
    conv.pad_before[axis] =
        window.pad.is_same ? static_cast<int>(std::max<std::int64_t>(0, (out - 1) * stride + span - size) / 2) : before;
    taps = checked_length("the number of taps", taps * window.filter_size[axis]);
  }
  check_shape("the output's shape", conv.out_shape);
  return conv;
}

}  // namespace

Conv2DInfo compute_conv2d_info(const Shape& in_shape, const Window<2>& window, int out_channels) {
  return compute_conv_info(in_shape, window, out_channels);
}

Conv3DInfo compute_conv3d_info(const Shape& in_shape, const Window<3>& window, int out_channels) {
  return compute_conv_info(in_shape, window, out_channels);
}

}  // namespace fragflow
