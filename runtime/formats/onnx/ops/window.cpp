#include "runtime/formats/onnx/ops/window.h"

#include <algorithm>
#include <array>
#include <utility>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

/// An attribute with `count` entries of at least `least`, which is also the default.
std::vector<int> window_entries(std::string_view name, std::vector<int> entries, int count, int least) {
  if (entries.empty()) entries.assign(count, least);
  if (std::ssize(entries) != count) {
    throw invalid_argument("{} has {} entries, expected {}", name, entries.size(), count);
  }
  for (const int entry : entries) expect_at_least(name, entry, least);
  return entries;
}

}  // namespace

Tensor SlidingAxis::positions(const Backend& backend) const {
  checked_length("the windows' reach", reach());
  const Tensor starts = backend.arange(0, windows, 1, DType::int32) * stride - before;
  return expand_dims(backend.arange(0, taps, 1, DType::int32), 1) * dilation + starts;
}

OnnxWindow::OnnxWindow(const OnnxNode& node)
    : auto_pad{node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})},
      kernel_shape{node.get<std::vector<int>>("kernel_shape", {})},
      strides{node.get<std::vector<int>>("strides", {})},
      dilations{node.get<std::vector<int>>("dilations", {})},
      pads{node.get<std::vector<int>>("pads", {})} {
  if (auto_pad != "NOTSET" && std::ranges::count(pads, 0) != std::ssize(pads)) {
    throw invalid_argument("pads is {} and auto_pad is {}, expected only one of them", Shape{pads}, auto_pad);
  }
}

SlidingAxes OnnxWindow::axes_for(const Shape& taps) const {
  if (!kernel_shape.empty() && kernel_shape != taps.dims()) {
    throw invalid_argument("kernel_shape is {}, expected the filter's {}", Shape{kernel_shape}, taps);
  }
  const int rank = taps.rank();
  const std::vector<int> steps = window_entries("strides", strides, rank, 1);
  const std::vector<int> gaps = window_entries("dilations", dilations, rank, 1);
  const std::vector<int> sides = window_entries("pads", pads, 2 * rank, 0);
  SlidingAxes axes;
  for (int i = 0; i < rank; ++i) {
    expect_at_least("kernel_shape", taps[i], 1);
    axes.push_back(
        {.taps = taps[i], .stride = steps[i], .dilation = gaps[i], .before = sides[i], .after = sides[rank + i]});
  }
  return axes;
}

SlidingAxes OnnxWindow::slide(const Shape& cells, const Shape& taps) const {
  if (taps.rank() != cells.rank()) {
    throw invalid_argument("the window is {}, expected an axis for each of the input's {}", taps, cells);
  }
  SlidingAxes axes = axes_for(taps);
  for (int i = 0; i < cells.rank(); ++i) {
    SlidingAxis& axis = axes[i];
    axis.cells = cells[i];
    if (pads_to_same()) {
      axis.windows = ceil_div(axis.cells, axis.stride);
      share_padding(axis, axis.reach() - axis.cells);
      continue;
    }
    const std::int64_t end = std::int64_t{axis.before} + axis.cells;
    const std::int64_t room = end + axis.after - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
    std::int64_t windows = room < 0 ? 0 : room / axis.stride + 1;
    // Rounding up adds no window that would start past the input.
    if (ceil_mode && windows > 0 && (windows - 1) * axis.stride >= end) --windows;
    axis.windows = checked_length("the output's length", windows);
  }
  return axes;
}

void OnnxWindow::share_padding(SlidingAxis& axis, std::int64_t total) const {
  const int cells = checked_length("the padding", std::max<std::int64_t>(total, 0));
  axis.before = auto_pad == "SAME_UPPER" ? cells / 2 : cells - cells / 2;
  axis.after = cells - axis.before;
}

Shape each_axis(const SlidingAxes& axes, int SlidingAxis::*field) {
  std::vector<int> values;
  for (const SlidingAxis& axis : axes) values.push_back(axis.*field);
  return values;
}

Padding padding_of(const SlidingAxes& axes) {
  Paddings cells(axes.size() == 1 ? 1 : 0);
  for (const SlidingAxis& axis : axes) {
    const std::int64_t after = std::max<std::int64_t>(axis.reach() - axis.cells - axis.before, 0);
    cells.push_back({axis.before, checked_length("the padding", after)});
  }
  // A `Pad` in front folds only into a convolution that has none of its own.
  const bool is_none = std::ranges::count(cells, std::array{0, 0}) == std::ssize(cells);
  return is_none ? Padding::valid() : Padding::sides(std::move(cells));
}

Shape spatial_shape(std::string_view name, const Tensor& x) {
  expect_min_rank(name, x.shape(), 3);
  return axes_of(x.shape(), 2);
}

Tensor to_image(const Tensor& x) {
  const Tensor moved = to_channels_last(x, DataFormat::channels_first);
  return x.rank() == 3 ? expand_dims(moved, 1) : moved;
}

Tensor from_image(const Tensor& image, int rank) {
  return from_channels_last(rank == 3 ? squeeze(image, {1}) : image, DataFormat::channels_first);
}

Tensor window_taps(const Tensor& x, int axis, const SlidingAxis& sliding, double outside) {
  const Tensor positions = sliding.positions(x.backend());
  const Tensor taps = gather(x, positions, {.axis = axis});
  if (outside == 0) return taps;
  return where(ending_at_axis(logical_and(positions >= 0, positions < sliding.cells), axis, x.rank()), taps, outside);
}

}  // namespace fragflow
