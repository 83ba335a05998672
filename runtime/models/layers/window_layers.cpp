#include <algorithm>
#include <numeric>

#include "runtime/models/layers/window.h"

// Convolutions and pools.

namespace fragflow {
namespace {

/// The most groups of a convolution, each of which takes a node and a draw.
constexpr int kMaxGroups = 4096;

/// One number for each axis of an image or a volume, with 1 for the batch and the channels.
std::vector<int> over_all_axes(std::vector<int> spatial) {
  spatial.insert(spatial.begin(), spatial.size() == 1 ? 2 : 1, 1);
  spatial.push_back(1);
  return spatial;
}

/// A layer's input as TensorFlow's windowed ops take it: channels last, and a sequence as an image of one row.
class WindowedInput {
 public:
  WindowedInput(const LayerWriter& l, int axes)
      : l_{l}, axes_{axes}, channel_axis_{l.settings.channels_first() ? 1 : axes + 1} {
    const Flow& x = l.input(axes + 2, axes + 2);
    l.portable_if(channel_axis_ != 1 || axes == 2);
    shape = with_axis_moved(x.shape, channel_axis_, axes + 1);
    edge = l.move_axis(x.edge, axes + 2, channel_axis_, axes + 1);
    if (axes == 1) edge = l.expand_dims(edge, 1);
  }

  int channels() const { return LayerWriter::known_length(shape, -1); }

  Edge filter(const std::string& name, const Shape& filter_shape) const {
    const Edge weight = l_.weight({name, filter_shape, "glorot_uniform"});
    return axes_ == 1 ? l_.expand_dims(weight, 0) : weight;
  }

  /// The input with the zeros that let each step see only the past.
  Edge padded_for(const LayerWindow& window) const {
    if (window.padding != "causal") return edge;
    l_.portable_if(false);
    const HostTensor paddings{
        .dtype = DType::int32, .shape = {4, 2}, .ints = {0, 0, 0, 0, window.span(0) - 1, 0, 0, 0}};
    return l_.op("Pad", {edge, l_.graph().constant(paddings)});
  }

  /// Undoes the constructor.
  Flow restore(Edge y, const Shape& y_shape) const {
    if (axes_ == 1) y = l_.squeeze(y, 1);
    return {l_.move_axis(y, axes_ + 2, axes_ + 1, channel_axis_), with_axis_moved(y_shape, axes_ + 1, channel_axis_)};
  }

  /// The same after the bias and the activation, which fuse with a convolution that they follow at once. A softmax
  /// depends on the order of the axes.
  Flow finish(Edge y, const Shape& y_shape) const {
    const std::string activation = l_.activation();
    y = l_.add_bias(y, y_shape[-1]);
    if (!activation.ends_with("softmax")) return restore(l_.activate(y, activation), y_shape);
    const Flow restored = restore(y, y_shape);
    return restored.with(l_.activate(restored.edge, activation));
  }

  Edge edge;
  /// Without the row of a sequence.
  Shape shape;

 private:
  const LayerWriter& l_;
  int axes_;
  int channel_axis_;
};

Flows lower_convolution(int axes, const LayerWriter& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const int filters = l.settings.count("filters");
  const int groups = l.settings.count("groups", 1);
  if (x.channels() % groups != 0 || filters % groups != 0) {
    throw invalid_argument("groups is {}, expected a divisor of {} channels and {} filters", groups, x.channels(),
                           filters);
  }
  if (groups > kMaxGroups) throw resource_exhausted("groups is {}, more than the limit of {}", groups, kMaxGroups);
  l.portable_if(groups == 1);
  const Edge kernel = x.filter("kernel", window.filter_shape(x.channels() / groups, filters));
  // Each group is an op of its own, as TensorFlow.js's graphs have no grouped convolution.
  const int last_axis = std::max(axes, 2) + 1;
  const auto by_group = [&](Edge whole) {
    return groups == 1 ? std::vector{whole} : l.split(whole, groups, last_axis);
  };
  std::vector<Edge> parts = by_group(x.padded_for(window));
  const std::vector<Edge> kernels = by_group(kernel);
  for (int group = 0; group < groups; ++group) {
    parts[group] = l.op(axes == 3 ? "Conv3D" : "Conv2D", {parts[group], kernels[group]}, window.attrs());
  }
  return x.finish(l.concat(parts, last_axis), window.output_shape(x.shape, filters));
}

Flows lower_depthwise(int axes, bool is_separable, const LayerWriter& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const int multiplier = l.settings.count("depth_multiplier", 1);
  const Edge kernel = x.filter("depthwise_kernel", window.filter_shape(x.channels(), multiplier));
  const Edge y = l.op("DepthwiseConv2dNative", {x.padded_for(window), kernel}, window.attrs());
  const int channels = x.channels() * multiplier;
  if (!is_separable) {
    l.portable_if(!window.is_dilated());
    return x.finish(y, window.output_shape(x.shape, channels));
  }
  const std::vector<int> ones(axes, 1);
  const LayerWindow point{ones, ones, ones, "valid"};
  const int filters = l.settings.count("filters");
  const Edge mixed =
      l.op("Conv2D", {y, x.filter("pointwise_kernel", point.filter_shape(channels, filters))}, point.attrs());
  return x.finish(mixed, window.output_shape(x.shape, filters));
}

// Each length of the result is the input's times the stride, plus a constant.
Flows lower_transposed_convolution(int axes, const LayerWriter& l) {
  const WindowedInput x{l, axes};
  const auto window = LayerWindow::of_convolution(l.settings, axes);
  const bool is_same = l.settings.choice("padding", {"valid", "same"}) == "same";
  const int filters = l.settings.count("filters");
  std::vector<int> output_padding;
  if (l.settings.has("output_padding")) output_padding = l.settings.extent("output_padding", axes, {}, 0);
  l.portable_if(output_padding.empty() && !window.is_dilated());

  Shape shape = with_length(x.shape, -1, filters);
  std::vector<int> extra(axes == 1 ? 2 : 1, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const int stride = window.strides[axis];
    if (output_padding.empty()) {
      extra.push_back(is_same ? 0 : std::max(window.span(axis) - stride, 0));
    } else if (output_padding[axis] < stride) {
      extra.push_back(output_padding[axis] - stride + (is_same ? window.span(axis) % 2 : window.span(axis)));
    } else {
      throw invalid_argument("output_padding is {}, expected less than the stride {}", output_padding[axis], stride);
    }
    int& length = shape[axis + 1];
    if (length >= 0) length = checked_length("the result", std::int64_t{length} * stride + extra.back());
  }
  extra.push_back(filters);
  std::vector<int> factors = over_all_axes(window.strides);
  factors.back() = 0;
  const Edge lengths = l.add(l.multiply(l.op("Shape", {x.edge}), l.list(factors)), l.list(extra));
  const Edge kernel = x.filter("kernel", window.filter_shape(filters, x.channels()));
  const Edge y =
      l.op(axes == 3 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput", {lengths, kernel, x.edge}, window.attrs());
  return x.finish(y, shape);
}

Flows lower_pool(int axes, const std::string& op, const LayerWriter& l) {
  const WindowedInput x{l, axes};
  const std::vector<int> size = l.settings.extent("pool_size", axes, 2);
  const LayerWindow window{size, l.settings.extent("strides", axes, size), std::vector<int>(axes, 1),
                           l.settings.choice("padding", {"valid", "same"})};
  Attrs attrs = window.attrs();
  attrs.erase("dilations");
  attrs["ksize"] = over_all_axes(size);
  return x.restore(l.op(axes == 3 ? op + "3D" : op, {x.edge}, attrs), window.output_shape(x.shape, x.shape[-1]));
}

Flows lower_global_pool(int axes, const std::string& op, const LayerWriter& l) {
  const Flow& x = l.input(axes + 2, axes + 2);
  const bool channels_first = l.settings.channels_first();
  const bool keep_dims = l.settings.flag("keepdims", false);
  const bool is_masked = axes == 1 && op == "Mean" && x.mask;
  l.portable_if(!keep_dims && !is_masked && (axes == 2 || !channels_first));
  std::vector<int> spatial(axes);
  std::iota(spatial.begin(), spatial.end(), channels_first ? 2 : 1);
  Shape shape = keep_dims ? x.shape : Shape{x.shape[0], x.shape[channels_first ? 1 : -1]};
  for (int axis = 0; keep_dims && axis < axes; ++axis) shape[spatial[axis]] = 1;
  if (!is_masked) return Flow{l.reduce(op, x.edge, spatial, keep_dims), shape};
  const Edge counted = l.expand_dims(l.cast(*x.mask, DType::boolean, DType::float32), channels_first ? 1 : 2);
  const Edge total = l.reduce("Sum", l.multiply(x.edge, counted), spatial, keep_dims);
  return Flow{l.op("RealDiv", {total, l.reduce("Sum", counted, spatial, keep_dims)}), shape};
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

Shape LayerWindow::output_shape(const Shape& input, int channels) const {
  Shape shape = with_length(input, -1, channels);
  for (int axis = 0; axis < axes(); ++axis) {
    int& length = shape[axis + 1];
    if (length < 0) continue;
    if (padding == "valid" && length < span(axis)) {
      throw invalid_argument("the input has shape {}, too small for a window of {}", input, Shape{size});
    }
    length = ceil_div(padding == "valid" ? length - span(axis) + 1 : length, strides[axis]);
  }
  return shape;
}

Attrs LayerWindow::attrs() const {
  return {{"strides", over_all_axes(strides)},
          {"dilations", over_all_axes(dilations)},
          {"padding", std::string{padding == "same" ? "SAME" : "VALID"}},
          {"data_format", std::string{axes() == 3 ? "NDHWC" : "NHWC"}}};
}

void add_window_layers(LayerTable& table) {
  for (const int axes : {1, 2, 3}) {
    const auto add = [&](std::string_view before, std::string_view after, bool portable, auto lower, auto... more) {
      table[fmt::format("{}{}D{}", before, axes, after)] = {.lower = std::bind_front(lower, axes, more...),
                                                            .portable = portable};
    };
    add("Conv", "", true, lower_convolution);
    add("Conv", "Transpose", axes > 1, lower_transposed_convolution);
    add("MaxPooling", "", true, lower_pool, "MaxPool");
    add("AveragePooling", "", true, lower_pool, "AvgPool");
    add("GlobalMaxPooling", "", axes < 3, lower_global_pool, "Max");
    add("GlobalAveragePooling", "", axes < 3, lower_global_pool, "Mean");
    if (axes == 3) continue;
    add("DepthwiseConv", "", axes == 2, lower_depthwise, false);
    add("SeparableConv", "", axes == 2, lower_depthwise, true);
  }
}

}  // namespace fragflow
