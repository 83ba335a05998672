#include "runtime/ops/conv.h"

#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"

namespace fragflow {

extern const OpDef kConv2DFilterGradient, kConv3DFilterGradient, kDepthwiseConv2DFilterGradient;

template <int N, bool ForFilter>
void fields(AttrReader& in, ConvGradientAttrs<N, ForFilter>& attrs) {
  fields(in.required(ForFilter ? "filterShape" : "inputShape", attrs.shape), attrs.options);
}

namespace {

/// A dense filter is `[taps..., in / groups, out]`, and a depthwise one `[taps..., in, multiplier]`.
enum class ConvKind { dense, depthwise };

/// A convolution is linear in x and in the filter, so its three ops are each other's gradients.
template <int N, ConvKind Kind, const OpDef* Forward, const OpDef* ToInput, const OpDef* ToFilter>
struct ConvFamily {
  using Options = ConvOptions<N>;
  using InputAttrs = ConvGradientAttrs<N, false>;
  using FilterAttrs = ConvGradientAttrs<N, true>;
  using G = const Backprop&;
  static constexpr bool kIsDepthwise = Kind == ConvKind::depthwise;

  static Tensor forward(const Tensor& x, const Tensor& filter, const Options& options) {
    return apply_op(*Forward, {x, filter}, options);
  }

  static Tensor to_input(const Tensor& dy, const Tensor& filter, const Shape& shape, const Options& options) {
    return apply_op(*ToInput, {dy, filter}, InputAttrs{options, shape});
  }

  static Tensor to_filter(const Tensor& x, const Tensor& dy, const Shape& shape, const Options& options) {
    return apply_op(*ToFilter, {x, dy}, FilterAttrs{options, shape});
  }

  static Window<N> window_of(const Shape& filter, const Options& options) {
    Window<N> window{.strides = options.strides, .dilations = options.dilations, .pad = options.pad};
    std::copy_n(filter.begin(), N, window.filter_size.begin());
    return window;
  }

  static int out_channels(const Shape& filter) { return span_of(filter, kIsDepthwise ? N : N + 1, N + 2); }

  static Shape output_shape(std::string_view x_name, const Shape& x, std::string_view filter_name, const Shape& filter,
                            const Options& options) {
    expect_rank(x_name, x, N + 2);
    expect_rank(filter_name, filter, N + 2);
    expect_lengths(x_name, x);
    check_shape(filter_name, filter);
    const Shape input = to_channels_last(x, options.data_format);
    const int groups = kIsDepthwise || filter[N] == 0 ? 1 : std::max(input[-1] / filter[N], 1);
    if (!lengths_match(filter[N] * groups, input[-1])) {
      throw invalid_argument("{} is {} with {} input channels, expected the {} of {} {}{}", filter_name, filter,
                             filter[N], input[-1], x_name, x, kIsDepthwise ? "" : ", or a divisor of them");
    }
    const int all_groups = kIsDepthwise ? filter[N] : groups;
    if (options.groups != 0 && input[-1] != kUnknownLength && options.groups != all_groups) {
      throw invalid_argument("groups is {}, expected the {} that {} {} makes of the channels of {} {}", options.groups,
                             all_groups, filter_name, filter, x_name, x);
    }
    if (filter[-1] % groups != 0) {
      throw invalid_argument("{} is {} with {} output channels, expected a multiple of the {} groups of {} {}",
                             filter_name, filter, filter[-1], groups, x_name, x);
    }
    return from_channels_last(windowed_shape(input, window_of(filter, options), out_channels(filter)),
                              options.data_format);
  }

  static TensorType forward_type(const Tensor& x, const Tensor& filter, const Options& options) {
    expect_dtype("filter", filter, kFloat);
    return {.shape = output_shape("x", x.shape(), "filter", filter.shape(), options)};
  }

  static TensorType input_type(const Tensor& dy, const Tensor& filter, const InputAttrs& attrs) {
    expect_dtype("filter", filter, kFloat);
    expect_shape("dy", dy, output_shape("inputShape", attrs.shape, "filter", filter.shape(), attrs.options));
    return {.shape = attrs.shape};
  }

  static TensorType filter_type(const Tensor& x, const Tensor& dy, const FilterAttrs& attrs) {
    expect_dtype("dy", dy, kFloat);
    expect_shape("dy", dy, output_shape("x", x.shape(), "filterShape", attrs.shape, attrs.options));
    return {.shape = attrs.shape};
  }

  static Conv3DInfo geometry(const Shape& x, const Shape& filter, const Options& options) {
    return volume_info(to_channels_last(x, options.data_format), window_of(filter, options), out_channels(filter));
  }

  static Tensor convolve_call(const OpCall& call, const Shape& x, const Options& options, Direction direction) {
    const DataFormat format = options.data_format;
    const Tensor& filter = call.inputs[1];
    const bool fuses = format == DataFormat::channels_last;
    const Tensor y = convolve(to_channels_last(call.inputs[0], format), filter, geometry(x, filter.shape(), options),
                              direction, fuses ? call.epilogue : nullptr);
    const Tensor moved = from_channels_last(y, format);
    return fuses || call.epilogue == nullptr ? moved : evaluate_after(moved, *call.epilogue);
  }

  static Tensor forward_kernel(const Tensor& x, const OpCall& call, const Options& options) {
    return convolve_call(call, x.shape(), options, Direction::forward);
  }

  static Tensor input_kernel(const OpCall& call, const InputAttrs& attrs) {
    return convolve_call(call, attrs.shape, attrs.options, Direction::backward);
  }

  static Tensor filter_kernel(const Tensor& x, const Tensor& dy, const FilterAttrs& attrs) {
    const DataFormat format = attrs.options.data_format;
    return filter_gradient(to_channels_last(x, format), to_channels_last(dy, format),
                           geometry(x.shape(), attrs.shape, attrs.options), attrs.shape);
  }

  static constexpr OpDef forward_def(std::string_view name) {
    const auto dx = [](G g) { return to_input(g.dy, g.saved("filter"), g.shape("x"), g.attrs<Options>()); };
    const auto dw = [](G g) { return to_filter(g.saved("x"), g.dy, g.shape("filter"), g.attrs<Options>()); };
    return {.name = name,
            .inputs = {"x", "filter"},
            .infer = infer<forward_type>,
            .run = kernel<forward_kernel>,
            .gradients = {{"x", {"filter"}, dx}, {"filter", {"x"}, dw}},
            .width = WidthRule::narrows,
            .fusion = Fusion::takes_epilogue};
  }

  static constexpr OpDef input_def(std::string_view name) {
    const auto ddy = [](G g) { return forward(g.dy, g.saved("filter"), g.attrs<InputAttrs>().options); };
    const auto dw = [](G g) {
      return to_filter(g.dy, g.saved("dy"), g.shape("filter"), g.attrs<InputAttrs>().options);
    };
    return {.name = name,
            .inputs = {"dy", "filter"},
            .infer = infer<input_type>,
            .run = kernel<input_kernel>,
            .gradients = {{"dy", {"filter"}, ddy}, {"filter", {"dy"}, dw}},
            .width = WidthRule::narrows,
            .fusion = Fusion::takes_epilogue};
  }

  /// It widens: its result goes straight into an optimizer, and is often too small for a half float.
  static constexpr OpDef filter_def(std::string_view name) {
    const auto dx = [](G g) { return to_input(g.saved("dy"), g.dy, g.shape("x"), g.attrs<FilterAttrs>().options); };
    const auto ddy = [](G g) { return forward(g.saved("x"), g.dy, g.attrs<FilterAttrs>().options); };
    return {.name = name,
            .inputs = {"x", "dy"},
            .infer = infer<filter_type>,
            .run = kernel<filter_kernel>,
            .gradients = {{"x", {"dy"}, dx}, {"dy", {"x"}, ddy}},
            .width = WidthRule::widens};
  }
};

using Conv2DFamily = ConvFamily<2, ConvKind::dense, &kConv2D, &kConv2DTranspose, &kConv2DFilterGradient>;
using Conv3DFamily = ConvFamily<3, ConvKind::dense, &kConv3D, &kConv3DTranspose, &kConv3DFilterGradient>;
using DepthwiseFamily =
    ConvFamily<2, ConvKind::depthwise, &kDepthwiseConv2D, &kDepthwiseConv2DTranspose, &kDepthwiseConv2DFilterGradient>;

}  // namespace

constexpr OpDef kConv2D = Conv2DFamily::forward_def("Conv2D");
constexpr OpDef kConv2DTranspose = Conv2DFamily::input_def("Conv2DBackpropInput");
constexpr OpDef kConv2DFilterGradient = Conv2DFamily::filter_def("Conv2DBackpropFilter");
constexpr OpDef kConv3D = Conv3DFamily::forward_def("Conv3D");
constexpr OpDef kConv3DTranspose = Conv3DFamily::input_def("Conv3DBackpropInputV2");
constexpr OpDef kConv3DFilterGradient = Conv3DFamily::filter_def("Conv3DBackpropFilterV2");
constexpr OpDef kDepthwiseConv2D = DepthwiseFamily::forward_def("DepthwiseConv2dNative");
constexpr OpDef kDepthwiseConv2DTranspose = DepthwiseFamily::input_def("DepthwiseConv2dNativeBackpropInput");
constexpr OpDef kDepthwiseConv2DFilterGradient = DepthwiseFamily::filter_def("DepthwiseConv2dNativeBackpropFilter");

Tensor conv1d(const Tensor& x, const Tensor& filter, const Conv1DOptions& options) {
  expect_rank("conv1d: x", x.shape(), 3);
  expect_rank("conv1d: filter", filter.shape(), 3);
  if (options.pad.cells.size() > 1)
    throw invalid_argument("conv1d: pad has {} pairs, expected 1", options.pad.cells.size());
  Conv2DOptions as_image{
      {1, options.strides[0]}, options.pad, {1, options.dilations[0]}, options.data_format, options.groups};
  if (!options.pad.cells.empty()) as_image.pad.cells = {{0, 0}, options.pad.cells[0]};
  const int height = options.data_format == DataFormat::channels_last ? 1 : 2;
  return squeeze(conv2d(expand_dims(x, height), expand_dims(filter, 0), as_image), {height});
}

Tensor conv2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  return Conv2DFamily::forward(x, filter, options);
}

Tensor conv2d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                        const Conv2DOptions& options) {
  return Conv2DFamily::to_input(x, filter, output_shape, options);
}

Tensor conv2d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                              const Conv2DOptions& options) {
  return Conv2DFamily::to_filter(x, dy, filter_shape, options);
}

Tensor conv3d(const Tensor& x, const Tensor& filter, const Conv3DOptions& options) {
  return Conv3DFamily::forward(x, filter, options);
}

Tensor conv3d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                        const Conv3DOptions& options) {
  return Conv3DFamily::to_input(x, filter, output_shape, options);
}

Tensor conv3d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                              const Conv3DOptions& options) {
  return Conv3DFamily::to_filter(x, dy, filter_shape, options);
}

Tensor depthwise_conv2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  return DepthwiseFamily::forward(x, filter, options);
}

Tensor depthwise_conv2d_transpose(const Tensor& x, const Tensor& filter, const Shape& output_shape,
                                  const Conv2DOptions& options) {
  return DepthwiseFamily::to_input(x, filter, output_shape, options);
}

Tensor depthwise_conv2d_backprop_filter(const Tensor& x, const Tensor& dy, const Shape& filter_shape,
                                        const Conv2DOptions& options) {
  return DepthwiseFamily::to_filter(x, dy, filter_shape, options);
}

Tensor separable_conv2d(const Tensor& x, const Tensor& depthwise_filter, const Tensor& pointwise_filter,
                        const Conv2DOptions& options) {
  const Shape& shape = pointwise_filter.shape();
  if (shape.rank() != 4 || shape[0] != 1 || shape[1] != 1) {
    throw invalid_argument("separable_conv2d: pointwise_filter has shape {}, expected [1,1,in,out]", shape);
  }
  return conv2d(depthwise_conv2d(x, depthwise_filter, options), pointwise_filter, {.data_format = options.data_format});
}

void register_conv(Registry& registry) {
  registry.add({&kConv2D, &kConv2DTranspose, &kConv2DFilterGradient, &kConv3D, &kConv3DTranspose,
                &kConv3DFilterGradient, &kDepthwiseConv2D, &kDepthwiseConv2DTranspose,
                &kDepthwiseConv2DFilterGradient});
}

}  // namespace fragflow
