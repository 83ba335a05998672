#include "runtime/ops/windows.h"

#include <algorithm>
#include <numeric>

#include "fragflow/shaping.h"
#include "runtime/ops/expect.h"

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

Tensor checked_dy(std::string_view name, const Tensor& dy, const Conv3DInfo& conv, DataFormat format) {
  expect_dtype(name, dy, kFloat);
  expect_shape(name, dy, from_channels_last(conv.out_shape, format));
  return to_channels_last(dy, format);
}

}  // namespace fragflow
