#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "programs/filter_gradient.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"
#include "runtime/ops/winners.h"

namespace fragflow {
namespace {

Conv3DInfo dilation_info(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  expect_rank("x", x.shape(), 4);
  expect_rank("filter", filter.shape(), 3);
  expect_dtype("filter", filter, kFloat);
  const Shape input = to_channels_last(x.shape(), options.data_format);
  const Extent2 size{filter.shape()[0], filter.shape()[1]};
  expect_shape("filter", filter, {size[0], size[1], input[-1]});
  return volume_info(input, Window<2>{size, options.strides, options.dilations, options.pad}, input[-1]);
}

Tensor dilate(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  const Conv3DInfo conv = dilation_info(x, filter, options);
  return from_channels_last(window_maxima(to_channels_last(x, options.data_format), filter, conv), options.data_format);
}

Tensor dilation_backprop_input(const Tensor& x, const Tensor& filter, const Tensor& dy, const Conv2DOptions& options) {
  const DataFormat format = options.data_format;
  const Conv3DInfo conv = dilation_info(x, filter, options);
  const Tensor dy_last = checked_dy("dy", dy, conv, format);
  return from_channels_last(route_to_winners(dy_last, window_winners(to_channels_last(x, format), filter, conv), conv),
                            format);
}

Tensor dilation_backprop_filter(const Tensor& x, const Tensor& filter, const Tensor& dy, const Conv2DOptions& options) {
  const Conv3DInfo conv = dilation_info(x, filter, options);
  const Tensor dy_last = checked_dy("dy", dy, conv, options.data_format);
  if (dy.elements() == 0) return x.backend().zeros(filter.shape());
  const Tensor winners = window_winners(to_channels_last(x, options.data_format), filter, conv);
  return run_in_parts(Dilation2DBackpropFilterProgram{conv, tuning_of(x)}, {winners, dy_last}, filter.shape());
}

/// How the output changes when x and the filter change by `ddx` and `ddw`: the adjoint of the two gradient kernels.
Tensor dilation_grad_grad(const Tensor& x, const Tensor& filter, const Tensor& ddx, const Tensor& ddw,
                          const Conv2DOptions& options) {
  const DataFormat format = options.data_format;
  const Conv3DInfo conv = dilation_info(x, filter, options);
  expect_dtype("ddx", ddx, kFloat);
  expect_dtype("ddw", ddw, kFloat);
  expect_shape("ddx", ddx, x.shape());
  expect_shape("ddw", ddw, filter.shape());
  const Tensor winners = window_winners(to_channels_last(x, format), filter, conv);
  return from_channels_last(pick_winners(to_channels_last(ddx, format), winners, conv, WinnerIndex::in_batch) +
                                pick_winners(ddw, winners, conv, WinnerIndex::in_filter),
                            format);
}

/// The gradient function for `input` that runs a gradient kernel of Dilation2D.
GradConfig::Input through_dilation_kernel(std::string_view input, std::string_view kernel_name) {
  return {input, {"x", "filter"}, [kernel_name](const Backprop& g) {
            return run_kernel(kernel_name, {g.saved("x"), g.saved("filter"), g.dy}, g.attrs<Conv2DOptions>());
          }};
}

GradConfig::Input dilation_dy_gradient(bool of_input_kernel) {
  return {
      "dy", {"x", "filter"}, [of_input_kernel](const Backprop& g) {
        const Tensor ddx = of_input_kernel ? g.dy : zeros_like(g.saved("x"));
        const Tensor ddw = of_input_kernel ? zeros_like(g.saved("filter")) : g.dy;
        return run_kernel("Dilation2DGradGrad", {g.saved("x"), g.saved("filter"), ddx, ddw}, g.attrs<Conv2DOptions>());
      }};
}

}  // namespace

Tensor dilation2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  return run_kernel("Dilation2D", {x, filter}, options);
}

Tensor erosion2d(const Tensor& x, const Tensor& filter, const Conv2DOptions& options) {
  expect_rank("erosion2d: filter", filter.shape(), 3);
  return -dilation2d(-x, reverse(filter, {0, 1}), options);
}

void register_morphology(Registry& registry) {
  constexpr std::string_view kToInput = "Dilation2DBackpropInput";
  constexpr std::string_view kToFilter = "Dilation2DBackpropFilter";
  registry.add(KernelConfig{.name = "Dilation2D", .inputs = {"x", "filter"}, .run = kernel(dilate)});
  registry.add(KernelConfig{.name = kToInput, .inputs = {"x", "filter", "dy"}, .run = kernel(dilation_backprop_input)});
  registry.add(
      KernelConfig{.name = kToFilter, .inputs = {"x", "filter", "dy"}, .run = kernel(dilation_backprop_filter)});
  registry.add(KernelConfig{
      .name = "Dilation2DGradGrad", .inputs = {"x", "filter", "ddx", "ddw"}, .run = kernel(dilation_grad_grad)});

  // The winners are piecewise constant in x and the filter.
  const GradConfig::Input x{"x", {}, zero_gradient};
  const GradConfig::Input filter{"filter", {}, zero_gradient};
  registry.add(
      GradConfig{"Dilation2D", {through_dilation_kernel("x", kToInput), through_dilation_kernel("filter", kToFilter)}});
  registry.add(GradConfig{kToInput, {x, filter, dilation_dy_gradient(true)}});
  registry.add(GradConfig{kToFilter, {x, filter, dilation_dy_gradient(false)}});
  registry.add(
      GradConfig{"Dilation2DGradGrad",
                 {x, filter, through_dilation_kernel("ddx", kToInput), through_dilation_kernel("ddw", kToFilter)}});
}

}  // namespace fragflow
