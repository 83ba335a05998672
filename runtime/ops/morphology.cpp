#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "programs/filter_gradient.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"
#include "runtime/ops/winners.h"

namespace fragflow {
namespace {

Window<2> dilation_window(const Tensor& filter, const Conv2DOptions& options) {
  return {{filter.shape()[0], filter.shape()[1]}, options.strides, options.dilations, options.pad};
}

TensorType dilation_type(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  expect_rank("x", x.shape(), 4);
  expect_rank("filter", filter.shape(), 3);
  expect_dtype("filter", filter, kFloat);
  const Shape input = to_channels_last(x.shape(), options.data_format);
  expect_shape("filter", filter, with_length(filter.shape(), 2, input[-1]));
  if (options.groups != 0 && options.groups != filter.shape()[2])
    throw invalid_argument("groups is {}, expected 0, or one for each of the {} channels", options.groups,
                           filter.shape()[2]);
  const Shape output = windowed_shape(input, dilation_window(filter, options), input[-1]);
  return {DType::float32, from_channels_last(output, options.data_format)};
}

template <bool kOfInput>
TensorType dilation_backprop_type(const Tensor& x, const Tensor& filter, const Tensor& dy,
                                  const Conv2DOptions& options) {
  const Shape output = dilation_type(x, filter, options).shape;
  expect_dtype("dy", dy, kFloat);
  expect_shape("dy", dy, output);
  return {DType::float32, kOfInput ? x.shape() : filter.shape()};
}

TensorType dilation_grad_grad_type(const Tensor& x, const Tensor& filter, const Tensor& ddx, const Tensor& ddw,
                                   const Conv2DOptions& options) {
  TensorType output = dilation_type(x, filter, options);
  expect_dtype("ddx", ddx, kFloat);
  expect_dtype("ddw", ddw, kFloat);
  expect_shape("ddx", ddx, x.shape());
  expect_shape("ddw", ddw, filter.shape());
  return output;
}

Conv3DInfo dilation_info(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  return volume_info(to_channels_last(x.shape(), options.data_format), dilation_window(filter, options),
                     filter.shape()[2]);
}

Tensor dilate(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  const Conv3DInfo conv = dilation_info(x, filter, options);
  return from_channels_last(window_maxima(to_channels_last(x, options.data_format), filter, conv), options.data_format);
}

Tensor dilation_backprop_input(const Tensor& x, const Tensor& filter, const Tensor& dy, const Conv2DOptions& options) {
  const DataFormat format = options.data_format;
  const Conv3DInfo conv = dilation_info(x, filter, options);
  const Tensor dy_last = to_channels_last(dy, format);
  return from_channels_last(route_to_winners(dy_last, window_winners(to_channels_last(x, format), filter, conv), conv),
                            format);
}

Tensor dilation_backprop_filter(const Tensor& x, const Tensor& filter, const Tensor& dy, const Conv2DOptions& options) {
  const Conv3DInfo conv = dilation_info(x, filter, options);
  const Tensor dy_last = to_channels_last(dy, options.data_format);
  if (dy.elements() == 0) return x.backend().zeros(filter.shape());
  const Tensor winners = window_winners(to_channels_last(x, options.data_format), filter, conv);
  return run_in_parts(Dilation2DBackpropFilterProgram{conv, tuning_of(x)}, {winners, dy_last}, filter.shape());
}

/// How the output changes when x and the filter change by `ddx` and `ddw`: the adjoint of the two gradient kernels.
Tensor dilation_grad_grad(const Tensor& x, const Tensor& filter, const Tensor& ddx, const Tensor& ddw,
                          const Conv2DOptions& options) {
  const DataFormat format = options.data_format;
  const Conv3DInfo conv = dilation_info(x, filter, options);
  const Tensor winners = window_winners(to_channels_last(x, format), filter, conv);
  return from_channels_last(pick_winners(to_channels_last(ddx, format), winners, conv, WinnerIndex::in_batch) +
                                pick_winners(ddw, winners, conv, WinnerIndex::in_filter),
                            format);
}

extern const OpDef kDilationGradGrad;

template <bool kOfInput>
Tensor dilation_dy_gradient(const Backprop& g) {
  const Tensor ddx = kOfInput ? g.dy : zeros_like(g.saved("x"));
  const Tensor ddw = kOfInput ? zeros_like(g.saved("filter")) : g.dy;
  return apply_op(kDilationGradGrad, {g.saved("x"), g.saved("filter"), ddx, ddw}, g.attrs<Conv2DOptions>());
}

// The winners are piecewise constant in x and the filter.

constexpr OpDef kDilationToInput{.name = "Dilation2DBackpropInput",
                                 .inputs = {"x", "filter", "dy"},
                                 .infer = infer<dilation_backprop_type<true>>,
                                 .run = kernel<dilation_backprop_input>,
                                 .gradients = {{"x", {}, zero_gradient},
                                               {"filter", {}, zero_gradient},
                                               {"dy", {"x", "filter"}, dilation_dy_gradient<true>}},
                                 .width = WidthRule::follows};

constexpr OpDef kDilationToFilter{.name = "Dilation2DBackpropFilter",
                                  .inputs = {"x", "filter", "dy"},
                                  .infer = infer<dilation_backprop_type<false>>,
                                  .run = kernel<dilation_backprop_filter>,
                                  .gradients = {{"x", {}, zero_gradient},
                                                {"filter", {}, zero_gradient},
                                                {"dy", {"x", "filter"}, dilation_dy_gradient<false>}},
                                  .width = WidthRule::widens};

template <const OpDef& kBackprop>
Tensor dilation_gradient(const Backprop& g) {
  return apply_op(kBackprop, {g.saved("x"), g.saved("filter"), g.dy}, g.attrs<Conv2DOptions>());
}

constexpr OpDef kDilationGradGrad{.name = "Dilation2DGradGrad",
                                  .inputs = {"x", "filter", "ddx", "ddw"},
                                  .infer = infer<dilation_grad_grad_type>,
                                  .run = kernel<dilation_grad_grad>,
                                  .gradients = {{"x", {}, zero_gradient},
                                                {"filter", {}, zero_gradient},
                                                {"ddx", {"x", "filter"}, dilation_gradient<kDilationToInput>},
                                                {"ddw", {"x", "filter"}, dilation_gradient<kDilationToFilter>}}};

constexpr OpDef kDilation{.name = "Dilation2D",
                          .inputs = {"x", "filter"},
                          .infer = infer<dilation_type>,
                          .run = kernel<dilate>,
                          .gradients = {{"x", {"x", "filter"}, dilation_gradient<kDilationToInput>},
                                        {"filter", {"x", "filter"}, dilation_gradient<kDilationToFilter>}}};

}  // namespace

Tensor dilation2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  return apply_op(kDilation, {x, filter}, options);
}

Tensor erosion2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  expect_rank("erosion2d: filter", filter.shape(), 3);
  return -dilation2d(-x, reverse(filter, {0, 1}), options);
}

void register_morphology(Registry& registry) {
  registry.add({&kDilation, &kDilationToInput, &kDilationToFilter, &kDilationGradGrad});
}

}  // namespace fragflow
