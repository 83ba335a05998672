#include "runtime/ops/windows.h"

#include <algorithm>
#include <numeric>

#include "fragflow/shaping.h"
#include "runtime/core/expect.h"

namespace fragflow {
namespace {

/// Moves axis 1 to the end, or back.
std::vector<int> with_channels_moved(std::vector<int> axes, bool to_last) {
  std::rotate(axes.begin() + 1, to_last ? axes.begin() + 2 : axes.end() - 1, axes.end());
  return axes;
}

Tensor move_channels(const Tensor& x, bool to_last) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return transpose(x, with_channels_moved(axes, to_last));
}

/// The spatial pairs out of one pair for every axis of the input. As in TensorFlow.js, the other two have no effect.
std::vector<std::array<int, 2>> read_explicit_padding(AttrReader& in, int axes, DataFormat format) {
  std::vector<std::array<int, 2>> pairs;
  in.required("pad", pairs);
  if (std::ssize(pairs) != axes + 2) throw invalid_argument("pad has {} pairs, expected {}", pairs.size(), axes + 2);
  if (format == DataFormat::channels_first) std::rotate(pairs.begin() + 1, pairs.begin() + 2, pairs.end());
  return {pairs.begin() + 1, pairs.end() - 1};
}

}  // namespace

void read_window_fields(AttrReader& in, int axes, Padding& pad, DataFormat& data_format) {
  in.choice("dataFormat", data_format,
            {{axes == 2 ? "NHWC" : "NDHWC", DataFormat::channels_last},
             {axes == 2 ? "NCHW" : "NCDHW", DataFormat::channels_first}});
  if (in.is_string("pad")) {
    in.choice("pad", pad.is_same, {{"same", true}, {"valid", false}});
    if (in.has("dimRoundingMode")) {
      throw invalid_argument("dimRoundingMode is given with pad \"{}\", expected it only with numbers",
                             pad.is_same ? "same" : "valid");
    }
  } else if (in.is_list("pad")) {
    pad = Padding::sides(read_explicit_padding(in, axes, data_format));
  } else {
    int cells = 0;
    in.optional("pad", cells);
    pad = Padding::uniform(cells);
  }
  in.choice("dimRoundingMode", pad.rounding,
            {{"floor", Rounding::floor}, {"round", Rounding::round}, {"ceil", Rounding::ceil}});
}

Shape to_channels_last(const Shape& shape, DataFormat format) {
  return format == DataFormat::channels_last ? shape : with_channels_moved(shape.dims(), true);
}

Shape from_channels_last(const Shape& shape, DataFormat format) {
  return format == DataFormat::channels_last ? shape : with_channels_moved(shape.dims(), false);
}

Tensor to_channels_last(const Tensor& x, DataFormat format) {
  return format == DataFormat::channels_last ? x : move_channels(x, true);
}

Tensor from_channels_last(const Tensor& x, DataFormat format) {
  return format == DataFormat::channels_last ? x : move_channels(x, false);
}

template <int N>
Shape windowed_shape(const Shape& x, const Window<N>& window, int out_channels) {
  const auto known = [](int length) { return length == kUnknownLength ? 1 : length; };
  std::vector<int> dims = x.dims();
  std::ranges::transform(dims, dims.begin(), known);
  // Otherwise a window's size of -1 is a mistake, which `volume_info` reports.
  Window<N> least = window;
  if (tracing().allows_unknown_lengths) std::ranges::transform(window.filter_size, least.filter_size.begin(), known);
  Shape result = volume_info(dims, least, known(out_channels)).out_shape;
  for (int axis = 0; axis <= N; ++axis) {
    const bool lacks_size = axis > 0 && window.filter_size[axis - 1] == kUnknownLength && !window.pad.is_same;
    if (x[axis] == kUnknownLength || lacks_size) result[axis] = kUnknownLength;
  }
  return with_length(result, -1, out_channels);
}

template Shape windowed_shape(const Shape&, const Window<2>&, int);
template Shape windowed_shape(const Shape&, const Window<3>&, int);

}  // namespace fragflow
