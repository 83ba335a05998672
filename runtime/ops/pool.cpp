#include "fragflow/pool.h"

#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"
#include "runtime/ops/winners.h"

namespace fragflow {

template <int N>
void fields(AttrReader& in, PoolOptions<N>& options) {
  in.required("filterSize", options.filter_size).optional("strides", options.strides);
  read_window_fields(in, N, options.pad, options.data_format);
}

namespace {

template <int N>
Conv3DInfo pool_info(std::string_view name, const Shape& x, const PoolOptions<N>& options) {
  expect_rank(name, x, N + 2);
  const Shape input = to_channels_last(x, options.data_format);
  return volume_info(input, Window<N>{options.filter_size, options.strides, 1, options.pad}, input[-1]);
}

Tensor average_windows(const Tensor& source, const Conv3DInfo& pool, Direction direction) {
  const Shape& shape = direction == Direction::forward ? pool.out_shape : pool.in_shape;
  if (source.elements() == 0 || shape.elements() == 0) return source.backend().zeros(shape);
  if (direction == Direction::backward && pool.filter_size == pool.in_size && is_all(pool.out_size, 1) &&
      is_all(pool.pad_before, 0)) {
    // One window covers each image, so every pixel gets the same share of its dy.
    const int cells = taps_of(pool);
    const Tensor shares = evaluate({.operands = {{"dy", view_as(source, {pool.batch, 1, pool.in_channels})}},
                                    .uniforms = {{"cells", static_cast<float>(cells)}},
                                    .code = "result = dy / $cells;"});
    return view_as(broadcast_to(shares, {pool.batch, cells, pool.in_channels}), shape);
  }
  const WindowWalk walk{pool, direction, tuning_of(source)};
  return walk.is_backward() ? run_in_parts(AvgPool2DBackpropProgram{walk}, {source}, shape)
                            : run_in_parts(AvgPoolProgram{walk}, {source}, shape);
}

template <int N>
struct PoolFamily {
  using Options = PoolOptions<N>;

  /// With a shape, the gradient kernel needs no input, and the tape keeps none.
  struct AvgGradAttrs {
    Options options;
    Shape input_shape{};
    friend void fields(AttrReader& in, AvgGradAttrs& attrs) { fields(in, attrs.options); }
  };

  static constexpr std::string_view kMax = N == 2 ? "MaxPool" : "MaxPool3D";
  static constexpr std::string_view kMaxGrad = N == 2 ? "MaxPoolGrad" : "MaxPool3DGrad";
  static constexpr std::string_view kMaxGradGrad = N == 2 ? "MaxPoolGradGrad" : "MaxPool3DGradGrad";
  static constexpr std::string_view kAvg = N == 2 ? "AvgPool" : "AvgPool3D";
  static constexpr std::string_view kAvgGrad = N == 2 ? "AvgPoolGrad" : "AvgPool3DGrad";

  static Tensor max(const Tensor& x, const Options& options) {
    const Conv3DInfo pool = pool_info("x", x.shape(), options);
    return from_channels_last(window_maxima(to_channels_last(x, options.data_format), {}, pool), options.data_format);
  }

  static Tensor max_grad(const Tensor& dy, const Tensor& input, const Tensor& output, const Options& options) {
    const DataFormat format = options.data_format;
    expect_dtype("input", input, kFloat);
    const Conv3DInfo pool = pool_info("input", input.shape(), options);
    if (output.defined()) expect_shape("output", output, from_channels_last(pool.out_shape, format));
    const Tensor dy_last = checked_dy("dy", dy, pool, format);
    return from_channels_last(
        route_to_winners(dy_last, window_winners(to_channels_last(input, format), {}, pool), pool), format);
  }

  static Tensor max_grad_grad(const Tensor& ddx, const Tensor& input, const Options& options) {
    const DataFormat format = options.data_format;
    expect_dtype("input", input, kFloat);
    expect_shape("ddx", ddx, input.shape());
    const Conv3DInfo pool = pool_info("input", input.shape(), options);
    const Tensor winners = window_winners(to_channels_last(input, format), {}, pool);
    return from_channels_last(pick_winners(to_channels_last(ddx, format), winners, pool, WinnerIndex::in_batch),
                              format);
  }

  static Tensor avg(const Tensor& x, const Options& options) {
    const Conv3DInfo pool = pool_info("x", x.shape(), options);
    return from_channels_last(average_windows(to_channels_last(x, options.data_format), pool, Direction::forward),
                              options.data_format);
  }

  static Tensor avg_grad(const Tensor& dy, const Tensor& input, const AvgGradAttrs& attrs) {
    const DataFormat format = attrs.options.data_format;
    if (!input.defined() && attrs.input_shape.rank() == 0)
      throw invalid_argument("input is missing, expected a tensor");
    const Conv3DInfo pool = pool_info("input", input.defined() ? input.shape() : attrs.input_shape, attrs.options);
    return from_channels_last(average_windows(checked_dy("dy", dy, pool, format), pool, Direction::backward), format);
  }

  static Tensor route(const Tensor& dy, const Tensor& input, const Options& options) {
    return run_kernel(kMaxGrad, {dy, input, {}}, options);
  }

  static void add_to(Registry& registry) {
    registry.add(KernelConfig{.name = kMax, .inputs = {"x"}, .run = kernel(max)});
    registry.add(KernelConfig{.name = kMaxGrad, .inputs = {"dy", "input", "output?"}, .run = kernel(max_grad)});
    registry.add(KernelConfig{.name = kMaxGradGrad, .inputs = {"ddx", "input"}, .run = kernel(max_grad_grad)});
    registry.add(KernelConfig{.name = kAvg, .inputs = {"x"}, .run = kernel(avg)});
    registry.add(KernelConfig{.name = kAvgGrad, .inputs = {"dy", "input?"}, .run = kernel(avg_grad)});
    using G = const Backprop&;
    const GradConfig::Input constant_input{"input", {}, zero_gradient};
    registry.add(GradConfig{kMax, {{"x", {"x"}, [](G g) { return route(g.dy, g.saved("x"), g.attrs<Options>()); }}}});
    registry.add(GradConfig{kMaxGrad,
                            {{"dy",
                              {"input"},
                              [](G g) {
                                return run_kernel(kMaxGradGrad, {g.dy, g.saved("input")}, g.attrs<Options>());
                              }},
                             constant_input,
                             {"output", {}, zero_gradient}}});
    registry.add(GradConfig{
        kMaxGradGrad,
        {{"ddx", {"input"}, [](G g) { return route(g.dy, g.saved("input"), g.attrs<Options>()); }}, constant_input}});
    registry.add(
        GradConfig{kAvg, {{"x", {}, [](G g) {
                             return run_kernel(kAvgGrad, {g.dy, {}}, AvgGradAttrs{g.attrs<Options>(), g.shape("x")});
                           }}}});
    registry.add(GradConfig{
        kAvgGrad,
        {{"dy", {}, [](G g) { return run_kernel(kAvg, {g.dy}, g.attrs<AvgGradAttrs>().options); }}, constant_input}});
  }
};

struct ArgmaxPoolAttrs {
  Pool2DOptions options;
  bool include_batch_in_index = false;
};

void fields(AttrReader& in, ArgmaxPoolAttrs& attrs) {
  fields(in.optional("includeBatchInIndex", attrs.include_batch_in_index), attrs.options);
}

Tensors max_pool_and_argmax(const Tensor& x, const ArgmaxPoolAttrs& attrs) {
  if (attrs.options.data_format != DataFormat::channels_last)
    throw invalid_argument("dataFormat is NCHW, expected NHWC");
  const Conv3DInfo pool = pool_info("x", x.shape(), attrs.options);
  const WinnerIndexProgram to_indices{pool,
                                      attrs.include_batch_in_index ? WinnerIndex::in_batch : WinnerIndex::in_image};
  return {window_maxima(x, {}, pool), run(to_indices, {window_winners(x, {}, pool)}, nullptr, pool.out_shape)};
}

Tensor argmax_pool_gradient(const Backprop& g) {
  return PoolFamily<2>::route(g.dy, g.saved("x"), g.attrs<ArgmaxPoolAttrs>().options);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Pool2DOptions& options) { return run_kernel("MaxPool", {x}, options); }

Tensor avg_pool(const Tensor& x, const Pool2DOptions& options) { return run_kernel("AvgPool", {x}, options); }

Tensor max_pool3d(const Tensor& x, const Pool3DOptions& options) { return run_kernel("MaxPool3D", {x}, options); }

Tensor avg_pool3d(const Tensor& x, const Pool3DOptions& options) { return run_kernel("AvgPool3D", {x}, options); }

MaxPoolResult max_pool_with_argmax(const Tensor& x, const Pool2DOptions& options, bool include_batch_in_index) {
  const Tensors outputs =
      run_kernel_outputs("MaxPoolWithArgmax", {x}, ArgmaxPoolAttrs{options, include_batch_in_index});
  return {outputs[0], outputs[1]};
}

void register_pool(Registry& registry) {
  PoolFamily<2>::add_to(registry);
  PoolFamily<3>::add_to(registry);
  registry.add(KernelConfig{.name = "MaxPoolWithArgmax", .inputs = {"x"}, .run = kernel(max_pool_and_argmax)});
  registry.add(GradConfig{"MaxPoolWithArgmax", {{"x", {"x"}, argmax_pool_gradient}}});
}

}  // namespace fragflow
