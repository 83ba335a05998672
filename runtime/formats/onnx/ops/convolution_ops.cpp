#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/conv.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/convolution.h"
#include "runtime/formats/onnx/ops/interpolation.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

template <int N>
ConvOptions<N> sliding_options(const SlidingAxes& axes) {
  return {extent_of<N>(axes, &SlidingAxis::stride), padding_of(axes), extent_of<N>(axes, &SlidingAxis::dilation)};
}

int group_count(const OnnxNode& node, std::string_view name) {
  const int groups = node.get(name, 1);
  expect_at_least(name, groups, 1);
  return groups;
}

/// The spatial lengths of a filter for `x`.
Shape filter_taps(const Tensor& x, const Tensor& filter) {
  if (x.rank() < 3 || x.rank() > 5) throw invalid_argument("X has shape {}, expected rank 3 to 5", x.shape());
  if (filter.rank() != x.rank()) throw invalid_argument("W has rank {}, expected {}", filter.rank(), x.rank());
  return axes_of(filter.shape(), 0, filter.rank() - 2);
}

Tensor image_filter(const Tensor& filter) { return filter.rank() == 3 ? expand_dims(filter) : filter; }

Tensor plus_channel_bias(const Tensor& image, const Tensor& bias) {
  if (!bias.defined()) return image;
  expect_shape("B", bias, {image.shape()[-1]});
  return image + bias;
}

/// The gradient of a convolution, whose windows are the cells of `x`.
class TransposedConvolution {
 public:
  explicit TransposedConvolution(const OnnxNode& node)
      : window_{node},
        groups_{group_count(node, "group")},
        output_padding_{node.get<std::vector<int>>("output_padding", {})},
        output_shape_{node.get<std::vector<int>>("output_shape", {})} {}

  Tensor operator()(const OpInputs& in) const {
    const Tensor& filter = in[1];
    SlidingAxes axes = spread(in[0], filter);
    if (filter.shape()[-1] != in[0].shape()[1] || filter.shape()[-1] % groups_ != 0) {
      throw invalid_argument("W has {} input channels, expected the {} of X, in {} equal groups", filter.shape()[-1],
                             in[0].shape()[1], groups_);
    }
    const Tensor x = to_image(in[0]);
    Shape shape =
        with_length(x.shape(), -1, checked_length("the channels", std::int64_t{groups_} * filter.shape()[-2]));
    Paddings unreached(x.rank());
    for (int i = 0; i < std::ssize(axes); ++i) {
      // Cells with room for a further window are left out, and come back as zeros.
      SlidingAxis& axis = axes[i];
      const int index = x.rank() - 1 - static_cast<int>(axes.size()) + i;
      const std::int64_t most = std::max<std::int64_t>(axis.reach() + axis.stride - 1 - axis.before, 0);
      shape[index] = static_cast<int>(std::min<std::int64_t>(axis.cells, most));
      unreached[index][1] = std::exchange(axis.cells, shape[index]) - shape[index];
    }
    const Tensor y = axes.size() == 3 ? conv3d_transpose(x, filter, shape, sliding_options<3>(axes))
                                      : conv2d_transpose(x, image_filter(filter), shape, sliding_options<2>(axes));
    const bool is_whole = unreached == Paddings(x.rank());
    return from_image(plus_channel_bias(is_whole ? y : pad(y, unreached), in.optional(2)), in[0].rank());
  }

 private:
  SlidingAxes spread(const Tensor& x, const Tensor& filter) const {
    SlidingAxes axes = window_.axes_for(filter_taps(x, filter));
    const auto rank = static_cast<int>(axes.size());
    if (!output_padding_.empty()) expect_one_per_axis("output_padding", output_padding_.size(), rank);
    // Some files have the batch and the channels in front.
    const int skipped = std::ssize(output_shape_) == rank + 2 ? 2 : 0;
    if (!output_shape_.empty()) expect_one_per_axis("output_shape", output_shape_.size() - skipped, rank);
    for (int i = 0; i < rank; ++i) {
      SlidingAxis& axis = axes[i];
      axis.windows = x.shape()[i + 2];
      const int extra = output_padding_.empty() ? 0 : output_padding_[i];
      expect_at_least("output_padding", extra, 0);
      const std::int64_t full = axis.reach() + extra;
      std::int64_t cells = full - axis.before - axis.after;
      if (!output_shape_.empty() || window_.pads_to_same()) {
        cells = output_shape_.empty() ? std::int64_t{axis.windows} * axis.stride : output_shape_[skipped + i];
        window_.share_padding(axis, full - cells);
      }
      expect_at_least("the output's length", cells, 0);
      axis.cells = checked_length("the output's length", cells);
    }
    return axes;
  }

  OnnxWindow window_;
  int groups_;
  std::vector<int> output_padding_;
  std::vector<int> output_shape_;
};

/// The cell on axis `index` that each tap of each window reads, broadcasting to `[taps..., windows...]`.
Tensor tap_positions(const Backend& backend, const SlidingAxes& axes, int index) {
  const auto rank = static_cast<int>(axes.size());
  Shape shape = std::vector<int>(2 * axes.size(), 1);
  shape[index] = axes[index].taps;
  shape[rank + index] = axes[index].windows;
  return reshape(axes[index].positions(backend), shape);
}

/// Samples each tap where its offset says, and then multiplies by the filter as matrices.
Tensor deformable_convolution(const OpInputs& in, const OnnxConvolution& convolution, int offset_groups) {
  const Tensor& filter = in[1];
  const SlidingAxes axes = convolution.slide(in[0], filter);
  const auto rank = static_cast<int>(axes.size());
  const int batch = in[0].shape()[0];
  const int channels = in[0].shape()[1];
  if (channels % offset_groups != 0) {
    throw invalid_argument("offset_group is {}, expected a divisor of the {} channels", offset_groups, channels);
  }
  const Shape size = each_axis(axes, &SlidingAxis::windows);
  const Shape points = join_shapes({each_axis(axes, &SlidingAxis::taps), size});
  const int taps = span_of(points, 0, rank);
  const int windows = span_of(size, 0, rank);
  const int count = span_of(points, 0, 2 * rank);
  const int images = span_of({batch, offset_groups}, 0, 2);
  expect_shape("offset", in[2], join_shapes({{batch, span_of({offset_groups, taps, rank}, 0, 3)}, size}));

  const Tensors offsets = unstack(reshape(widen(in[2]), {images, taps, rank, windows}), 2);
  std::vector<AxisTaps> reads;
  for (int i = 0; i < rank; ++i) {
    const Tensor regular = cast(broadcast_to(tap_positions(in.backend, axes, i), points), DType::float32);
    reads.push_back(linear_taps(reshape(offsets[i], {images, count}) + reshape(regular, {count})));
  }
  const Tensor x = reshape(in[0], join_shapes({{images, channels / offset_groups}, spatial_shape("X", in[0])}));
  Tensor samples = sum(weighted_taps(to_channels_last(x, DataFormat::channels_first), reads), 1);
  if (in.has(4)) {
    expect_shape("mask", in[4], join_shapes({{batch, offset_groups * taps}, size}));
    samples = samples * reshape(in[4], {images, count, 1});
  }

  const int groups = convolution.groups();
  const int inner = span_of(filter.shape(), 0, rank + 1);
  const int outputs = filter.shape()[-1];
  const Tensor columns = reshape(transpose(samples, {0, 2, 1}), {batch, groups, inner, windows});
  const Tensor matrices = transpose(reshape(filter, {taps, channels / groups, outputs}));
  const Tensor y = matmul(reshape(matrices, {groups, outputs / groups, inner}), columns);
  const Tensor shaped = reshape(y, join_shapes({{batch, outputs}, size}));
  if (!in.has(3)) return shaped;
  expect_shape("B", in[3], {outputs});
  return shaped + ending_at_axis(in[3], 1, shaped.rank());
}

Tensor columns_to_image(const OpInputs& in, const OnnxWindow& window) {
  const Shape cells = in.ints(1);
  check_shape("image_shape", cells);
  const SlidingAxes axes = window.slide(cells, in.ints(2));
  const Shape points = join_shapes({each_axis(axes, &SlidingAxis::taps), each_axis(axes, &SlidingAxis::windows)});
  const int taps = span_of(points, 0, cells.rank());
  expect_rank("input", in[0].shape(), 3);
  const Shape planes{in[0].shape()[0], in[0].shape()[1] / taps};
  expect_shape("input", in[0], {planes[0], planes[1] * taps, span_of(points, cells.rank(), points.rank())});

  Tensor ids = in.backend.zeros({}, DType::int32);
  for (int i = 0; i < cells.rank(); ++i) {
    const Tensor at = tap_positions(in.backend, axes, i);
    ids = where(logical_and(minimum(ids, at) >= 0, at < cells[i]), ids * cells[i] + at, -1);
  }
  const Tensor terms = transpose(reshape(in[0], {span_of(planes, 0, 2), span_of(points, 0, points.rank())}));
  const Tensor sums = unsorted_segment_sum(terms, reshape(ids, {terms.shape()[0]}), span_of(cells, 0, cells.rank()));
  return reshape(transpose(sums), join_shapes({planes, cells}));
}

Tensors causal_convolution(const OpInputs& in, bool activates) {
  const Tensor& x = in[0];
  const Tensor& filter = in[1];
  expect_rank("input", x.shape(), 3);
  expect_rank("weight", filter.shape(), 3);
  expect_shape("weight, with its axes reversed,", filter, {std::max(filter.shape()[0], 1), 1, x.shape()[1]});
  const int kept = filter.shape()[0] - 1;
  if (in.has(3)) expect_shape("past_state", in[3], with_length(x.shape(), 2, kept));
  const Tensor whole = in.has(3) ? concat({in[3], x}, 2) : pad_axis(x, 2, kept, 0);
  const Tensor y = plus_channel_bias(conv2d(to_image(whole), image_filter(filter)), in.optional(2));
  return {from_image(activates ? swish(y) : y, 3), slice_axis(whole, 2, x.shape()[2], kept)};
}

}  // namespace

decltype(OnnxRow::filter) convolution_filter(int input) {
  const auto taps_first = [](int rank) {
    if (rank < 3) return std::vector<int>{};
    std::vector<int> axes(rank - 2);
    std::iota(axes.begin(), axes.end(), 2);
    axes.insert(axes.end(), {1, 0});
    return axes;
  };
  return [=](const OnnxNode&) { return OnnxRow::Filter{input, taps_first}; };
}

OnnxConvolution::OnnxConvolution(const OnnxNode& node) : window_{node}, groups_{group_count(node, "group")} {}

SlidingAxes OnnxConvolution::slide(const Tensor& x, const Tensor& filter) const {
  const Shape taps = filter_taps(x, filter);
  const int inputs = filter.shape()[-2];
  const int outputs = filter.shape()[-1];
  if (std::int64_t{inputs} * groups_ != x.shape()[1]) {
    throw invalid_argument("X has {} channels, expected the {} of W for each of {} groups", x.shape()[1], inputs,
                           groups_);
  }
  if (outputs % groups_ != 0) {
    throw invalid_argument("W has {} output channels, expected a multiple of the {} groups", outputs, groups_);
  }
  return window_.slide(spatial_shape("X", x), taps);
}

Tensor OnnxConvolution::operator()(const Tensor& x, const Tensor& filter, const Tensor& bias) const {
  const SlidingAxes axes = slide(x, filter);
  const Tensor y = axes.size() == 3 ? conv3d(to_image(x), filter, sliding_options<3>(axes))
                                    : conv2d(to_image(x), image_filter(filter), sliding_options<2>(axes));
  return from_image(plus_channel_bias(y, bias), x.rank());
}

void add_convolution_ops(OnnxTable& table) {
  const auto add = [&](std::string name, Arity inputs, int bias, decltype(OnnxRow::make) make) {
    table.add_with_attrs(std::move(name), inputs, std::move(make)).with_filter(convolution_filter(1)).trains({1, bias});
  };
  add("Conv", {2, 3}, 2, [](const OnnxNode& node) -> OnnxOp {
    return [convolve = OnnxConvolution{node}](const OpInputs& in) { return convolve(in[0], in[1], in.optional(2)); };
  });
  add("ConvTranspose", {2, 3}, 2, [](const OnnxNode& node) -> OnnxOp { return TransposedConvolution{node}; });
  add("DeformConv", {3, 5}, 3, [](const OnnxNode& node) -> OnnxOp {
    return [convolution = OnnxConvolution{node}, groups = group_count(node, "offset_group")](const OpInputs& in) {
      return deformable_convolution(in, convolution, groups);
    };
  });
  add("CausalConvWithState", {2, 4}, 2, [](const OnnxNode& node) -> OnnxOp {
    const bool activates = node.choice("activation", {"none", "silu", "swish"}) != "none";
    return [=](const OpInputs& in) { return causal_convolution(in, activates); };
  });
  table.add_with_attrs("Col2Im", 3, [](const OnnxNode& node) -> OnnxOp {
    return [window = OnnxWindow{node}](const OpInputs& in) { return columns_to_image(in, window); };
  });
}

}  // namespace fragflow
