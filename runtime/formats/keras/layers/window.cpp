#include "runtime/formats/keras/layers/window.h"

#include <algorithm>
#include <numeric>

#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/activations.h"
#include "runtime/formats/keras/layers/lora.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/lengths.h"
#include "runtime/nn/convolution.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/windows.h"

// Convolutions and pools.

namespace fragflow {
namespace {

/// With 1 for the row of a sequence.
template <int N>
Extent<N> layer_extent(const std::vector<int>& numbers) {
  Extent<N> extent = 1;
  std::ranges::copy_backward(numbers, extent.end());
  return extent;
}

template <int N>
ConvOptions<N> conv_options_of(const LayerWindow& window) {
  return {.strides = layer_extent<N>(window.strides),
          .pad = window.padding == "same" ? Padding::same() : Padding::valid(),
          .dilations = layer_extent<N>(window.dilations)};
}

template <int N>
PoolOptions<N> pool_options_of(const LayerWindow& window) {
  const ConvOptions<N> options = conv_options_of<N>(window);
  return {.filter_size = layer_extent<N>(window.size), .strides = options.strides, .pad = options.pad};
}

/// Applies a convolution or a pool, whose input is the first. Causal padding lets each step see only the past.
Tensor slide_window(const LayerWindow& window, const OpDef& op, Tensors inputs, const std::any& options) {
  const Shape shape = inputs[0].shape();
  if (window.padding == "causal") inputs[0] = pad(inputs[0], {{0, 0}, {0, 0}, {window.span(0) - 1, 0}, {0, 0}});
  Tensor y = apply_op(op, inputs, options);
  if (window.padding == "valid" && std::count(y.shape().begin() + 1, y.shape().end() - 1, 0) > 0) {
    std::vector<int> dims = shape.dims();
    if (window.axes() == 1) dims.erase(dims.begin() + 1);
    throw invalid_argument("the input has shape {}, too small for a window of {}", Shape{dims}, Shape{window.size});
  }
  return y;
}

/// A layer's input as a `LayerWindow` takes it.
class WindowedInput {
 public:
  WindowedInput(const LayerContext& l, int axes) : l_{l}, axes_{axes} {
    values = to_channels_last(l.input(axes + 2, axes + 2), l.settings.data_format());
    if (axes == 1) values = expand_dims(values, 1);
  }

  int channels() const { return known_length(l_.inputs[0].values.shape(), l_.settings.channels_first() ? 1 : -1); }

  Tensor filter(const std::string& name, const Shape& shape) const {
    const WeightRequest request{name, shape, "glorot_uniform"};
    const Tensor weight = name == "kernel" ? adaptable_weight(l_, request) : l_.weight(request);
    return axes_ == 1 ? expand_dims(weight, 0) : weight;
  }

  /// Undoes the constructor.
  Tensor restore(const Tensor& y) const {
    return from_channels_last(axes_ == 1 ? squeeze(y, {1}) : y, l_.settings.data_format());
  }

  /// The same after the bias and the activation, which fuse with a convolution that they follow at once.
  Tensor finish(const Tensor& y) const {
    const ActivationFunction activate = read_activation(l_.settings);
    return activate.is_elementwise ? restore(activate(l_.add_bias(y))) : activate(restore(l_.add_bias(y)));
  }

  Tensor values;

 private:
  const LayerContext& l_;
  int axes_;
};

Flows lower_convolution(int axes, const LayerContext& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const int filters = l.settings.count("filters");
  const int groups = l.settings.count("groups", 1);
  if (x.channels() % groups != 0 || filters % groups != 0) {
    throw invalid_argument("groups is {}, expected a divisor of {} channels and {} filters", groups, x.channels(),
                           filters);
  }
  return x.finish(window.convolve(x.values, x.filter("kernel", window.filter_shape(x.channels() / groups, filters))));
}

Flows lower_depthwise(int axes, bool is_separable, const LayerContext& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const int multiplier = l.settings.count("depth_multiplier", 1);
  const Tensor kernel = x.filter("depthwise_kernel", window.filter_shape(x.channels(), multiplier));
  const Tensor y = slide_window(window, kDepthwiseConv2D, {x.values, kernel}, conv_options_of<2>(window));
  if (!is_separable) return x.finish(y);
  const Shape mixing = with_rank({y.shape()[-1], l.settings.count("filters")}, axes + 2);
  return x.finish(conv2d(y, x.filter("pointwise_kernel", mixing)));
}

// Several shapes convolve to the input's. Keras picks one: each length times the stride, plus a constant.
Flows lower_transposed_convolution(int axes, const LayerContext& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const bool is_same = l.settings.choice("padding", {"valid", "same"}) == "same";
  const int filters = l.settings.count("filters");
  std::vector<int> output_padding;
  if (l.settings.has("output_padding")) output_padding = l.settings.extent("output_padding", axes, {}, 0);

  Lengths result = lengths_of(x.values);
  result.back() = filters;
  for (int axis = 0; axis < axes; ++axis) {
    const int stride = window.strides[axis];
    const int span = window.span(axis);
    int extra = is_same ? 0 : std::max(span - stride, 0);
    if (!output_padding.empty()) {
      if (output_padding[axis] >= stride) {
        throw invalid_argument("output_padding is {}, expected less than the stride {}", output_padding[axis], stride);
      }
      extra = output_padding[axis] - stride + (is_same ? span % 2 : span);
    }
    Length& length = result.end()[axis - axes - 1];
    length = length * stride + extra;
  }
  const Tensor kernel = x.filter("kernel", window.filter_shape(filters, x.channels()));
  return x.finish(axes == 3 ? convolve_transposed(x.values, kernel, result, conv_options_of<3>(window))
                            : convolve_transposed(x.values, kernel, result, conv_options_of<2>(window)));
}

Flows lower_pool(int axes, const OpDef* op, const LayerContext& l) {
  const WindowedInput x{l, axes};
  const std::vector<int> size = l.settings.extent("pool_size", axes, 2);
  const LayerWindow window{size, l.settings.extent("strides", axes, size), std::vector<int>(axes, 1),
                           l.settings.choice("padding", {"valid", "same"})};
  return x.restore(axes == 3 ? slide_window(window, *op, {x.values}, pool_options_of<3>(window))
                             : slide_window(window, *op, {x.values}, pool_options_of<2>(window)));
}

Flows lower_global_pool(int axes, bool is_average, const LayerContext& l) {
  const Tensor& x = l.input(axes + 2, axes + 2);
  const bool channels_first = l.settings.channels_first();
  const bool keep_dims = l.settings.flag("keepdims", false);
  std::vector<int> spatial(axes);
  std::iota(spatial.begin(), spatial.end(), channels_first ? 2 : 1);
  if (!is_average) return max(x, spatial, keep_dims);
  if (axes > 1 || !l.mask().defined()) return mean(x, spatial, keep_dims);
  const Tensor counted = expand_dims(cast(l.mask(), DType::float32), channels_first ? 1 : 2);
  return sum(x * counted, spatial, keep_dims) / sum(counted, spatial, keep_dims);
}

}  // namespace

LayerWindow LayerWindow::of_convolution(const SettingsReader& settings, int axes) {
  return {settings.extent("kernel_size", axes), settings.extent("strides", axes, 1),
          settings.extent("dilation_rate", axes, 1),
          axes == 1 ? settings.choice("padding", {"valid", "same", "causal"})
                    : settings.choice("padding", {"valid", "same"})};
}

int LayerWindow::span(int axis) const {
  return checked_length("the window", std::int64_t{size[axis] - 1} * dilations[axis] + 1);
}

Shape LayerWindow::filter_shape(int in, int out) const {
  std::vector<int> dims = size;
  dims.insert(dims.end(), {in, out});
  return dims;
}

Tensor LayerWindow::convolve(const Tensor& x, const Tensor& filter) const {
  return axes() == 3 ? slide_window(*this, kConv3D, {x, filter}, conv_options_of<3>(*this))
                     : slide_window(*this, kConv2D, {x, filter}, conv_options_of<2>(*this));
}

void add_window_layers(LayerTable& table) {
  for (const int axes : {1, 2, 3}) {
    const auto add = [&](std::string_view before, std::string_view after, auto lower, auto... more) {
      table[fmt::format("{}{}D{}", before, axes, after)] = {std::bind_front(lower, axes, more...)};
    };
    add("Conv", "", lower_convolution);
    add("Conv", "Transpose", lower_transposed_convolution);
    add("MaxPooling", "", lower_pool, axes == 3 ? &kMaxPool3D : &kMaxPool);
    add("AveragePooling", "", lower_pool, axes == 3 ? &kAvgPool3D : &kAvgPool);
    add("GlobalMaxPooling", "", lower_global_pool, false);
    add("GlobalAveragePooling", "", lower_global_pool, true);
    if (axes == 3) continue;
    add("DepthwiseConv", "", lower_depthwise, false);
    add("SeparableConv", "", lower_depthwise, true);
  }
}

}  // namespace fragflow
