#include "fragflow/conv.h"

#include "fragflow/shaping.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/fused.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

template <int N>
struct ConvInputGradientAttrs {
  ConvOptions<N> options;
  Shape input_shape;
};

template <int N>
struct ConvFilterGradientAttrs {
  ConvOptions<N> options;
  Shape filter_shape;
};

template <int N>
void fields(AttrReader& in, ConvInputGradientAttrs<N>& attrs) {
  fields(in.required("inputShape", attrs.input_shape), attrs.options);
}

template <int N>
void fields(AttrReader& in, ConvFilterGradientAttrs<N>& attrs) {
  fields(in.required("filterShape", attrs.filter_shape), attrs.options);
}

/// A convolution is linear in x and in the filter, so its three kernels are each other's gradients.
template <int N, ConvKind Kind>
struct ConvFamily {
  using Options = ConvOptions<N>;
  using InputAttrs = ConvInputGradientAttrs<N>;
  using FilterAttrs = ConvFilterGradientAttrs<N>;

  static constexpr bool kIsDepthwise = Kind == ConvKind::depthwise;
  static constexpr std::string_view kForward = kIsDepthwise ? "DepthwiseConv2dNative" : N == 2 ? "Conv2D" : "Conv3D";
  static constexpr std::string_view kInput = kIsDepthwise ? "DepthwiseConv2dNativeBackpropInput"
                                             : N == 2     ? "Conv2DBackpropInput"
                                                          : "Conv3DBackpropInputV2";
  static constexpr std::string_view kFilter = kIsDepthwise ? "DepthwiseConv2dNativeBackpropFilter"
                                              : N == 2     ? "Conv2DBackpropFilter"
                                                           : "Conv3DBackpropFilterV2";

  static Tensor forward(const Tensor& x, const Tensor& filter, const Options& options) {
    return run_kernel(kForward, {x, filter}, options);
  }

  static Tensor to_input(const Tensor& dy, const Tensor& filter, const Shape& shape, const Options& options) {
    return run_kernel(kInput, {dy, filter}, InputAttrs{options, shape});
  }

  static Tensor to_filter(const Tensor& x, const Tensor& dy, const Shape& shape, const Options& options) {
    return run_kernel(kFilter, {x, dy}, FilterAttrs{options, shape});
  }

  static Conv3DInfo geometry(std::string_view x_name, const Shape& x, std::string_view filter_name, const Shape& filter,
                             const Options& options) {
    expect_rank(x_name, x, N + 2);
    expect_rank(filter_name, filter, N + 2);
    check_shape(filter_name, filter);
    const Shape input = to_channels_last(x, options.data_format);
    const int groups = kIsDepthwise || filter[N] == 0 ? 1 : std::max(input[-1] / filter[N], 1);
    if (filter[N] * groups != input[-1]) {
      throw invalid_argument("{} is {} with {} input channels, expected the {} of {} {}{}", filter_name, filter,
                             filter[N], input[-1], x_name, x, kIsDepthwise ? "" : ", or a divisor of them");
    }
    if (filter[-1] % groups != 0) {
      throw invalid_argument("{} is {} with {} output channels, expected a multiple of the {} groups of {} {}",
                             filter_name, filter, filter[-1], groups, x_name, x);
    }
    Window<N> window{.strides = options.strides, .dilations = options.dilations, .pad = options.pad};
    std::copy_n(filter.begin(), N, window.filter_size.begin());
    return volume_info(input, window, kIsDepthwise ? filter[N] * filter[-1] : filter[-1]);
  }

  static Tensor forward_then(const Tensor& x, const Tensor& filter, const Options& options, const Formula* epilogue) {
    expect_dtype("x", x, kFloat);
    expect_dtype("filter", filter, kFloat);
    const Conv3DInfo conv = geometry("x", x.shape(), "filter", filter.shape(), options);
    if (options.data_format == DataFormat::channels_last)
      return convolve(x, filter, conv, Kind, Direction::forward, epilogue);
    const Tensor y =
        from_channels_last(convolve(to_channels_last(x, options.data_format), filter, conv, Kind, Direction::forward),
                           options.data_format);
    return epilogue != nullptr ? evaluate_after(y, *epilogue) : y;
  }

  static Tensor forward_kernel(const Tensor& x, const Tensor& filter, const Options& options) {
    return forward_then(x, filter, options, nullptr);
  }

  static Tensor input_kernel(const Tensor& dy, const Tensor& filter, const InputAttrs& attrs) {
    const DataFormat format = attrs.options.data_format;
    expect_dtype("filter", filter, kFloat);
    const Conv3DInfo conv = geometry("inputShape", attrs.input_shape, "filter", filter.shape(), attrs.options);
    return from_channels_last(convolve(checked_dy("dy", dy, conv, format), filter, conv, Kind, Direction::backward),
                              format);
  }

  static Tensor filter_kernel(const Tensor& x, const Tensor& dy, const FilterAttrs& attrs) {
    const DataFormat format = attrs.options.data_format;
    const Conv3DInfo conv = geometry("x", x.shape(), "filterShape", attrs.filter_shape, attrs.options);
    const Tensor dy_last = checked_dy("dy", dy, conv, format);
    return filter_gradient(to_channels_last(x, format), dy_last, conv, Kind, attrs.filter_shape);
  }

  static void add_to(Registry& registry) {
    registry.add(KernelConfig{.name = kForward, .inputs = {"x", "filter"}, .run = kernel(forward_kernel)});
    registry.add(KernelConfig{.name = kInput, .inputs = {"dy", "filter"}, .run = kernel(input_kernel)});
    registry.add(KernelConfig{.name = kFilter, .inputs = {"x", "dy"}, .run = kernel(filter_kernel)});
    using G = const Backprop&;
    registry.add(GradConfig{
        kForward,
        {{"x", {"filter"}, [](G g) { return to_input(g.dy, g.saved("filter"), g.shape("x"), g.attrs<Options>()); }},
         {"filter", {"x"}, [](G g) { return to_filter(g.saved("x"), g.dy, g.shape("filter"), g.attrs<Options>()); }}}});
    registry.add(GradConfig{
        kInput,
        {{"dy", {"filter"}, [](G g) { return forward(g.dy, g.saved("filter"), g.attrs<InputAttrs>().options); }},
         {"filter", {"dy"}, [](G g) {
            return to_filter(g.dy, g.saved("dy"), g.shape("filter"), g.attrs<InputAttrs>().options);
          }}}});
    registry.add(GradConfig{
        kFilter,
        {{"x", {"dy"}, [](G g) { return to_input(g.saved("dy"), g.dy, g.shape("x"), g.attrs<FilterAttrs>().options); }},
         {"dy", {"x"}, [](G g) { return forward(g.saved("x"), g.dy, g.attrs<FilterAttrs>().options); }}}});
  }
};

using Conv2DFamily = ConvFamily<2, ConvKind::dense>;
using Conv3DFamily = ConvFamily<3, ConvKind::dense>;
using DepthwiseFamily = ConvFamily<2, ConvKind::depthwise>;

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& filter, const Conv1DOptions& options) {
  expect_rank("conv1d: x", x.shape(), 3);
  expect_rank("conv1d: filter", filter.shape(), 3);
  if (options.pad.cells.size() > 1)
    throw invalid_argument("conv1d: pad has {} pairs, expected 1", options.pad.cells.size());
  Conv2DOptions as_image{{1, options.strides[0]}, options.pad, {1, options.dilations[0]}, options.data_format};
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

Tensor conv2d_then(const Tensor& x, const Tensor& filter, const Conv2DOptions& options, const Formula& epilogue) {
  return Conv2DFamily::forward_then(x, filter, options, &epilogue);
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

Tensor conv3d_then(const Tensor& x, const Tensor& filter, const Conv3DOptions& options, const Formula& epilogue) {
  return Conv3DFamily::forward_then(x, filter, options, &epilogue);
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

Tensor depthwise_conv2d_then(const Tensor& x, const Tensor& filter, const Conv2DOptions& options,
                             const Formula& epilogue) {
  return DepthwiseFamily::forward_then(x, filter, options, &epilogue);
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
  Conv2DFamily::add_to(registry);
  Conv3DFamily::add_to(registry);
  DepthwiseFamily::add_to(registry);
}

}  // namespace fragflow
