#include "runtime/ops/pool.h"

#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/contract.h"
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
Window<N> pool_window(const PoolOptions<N>& options) {
  return {options.filter_size, options.strides, 1, options.pad};
}

template <int N>
Shape pooled_shape(std::string_view name, const Shape& x, const PoolOptions<N>& options) {
  expect_rank(name, x, N + 2);
  const Shape input = to_channels_last(x, options.data_format);
  return from_channels_last(windowed_shape(input, pool_window(options), input[-1]), options.data_format);
}

template <int N>
Conv3DInfo pool_info(const Shape& x, const PoolOptions<N>& options) {
  const Shape input = to_channels_last(x, options.data_format);
  return volume_info(input, pool_window(options), input[-1]);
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

  static const OpDef kMaxGrad;
  static const OpDef kMaxGradGrad;
  static const OpDef kAvgGrad;

  static TensorType pooled_type(const Tensor& x, const Options& options) {
    return {DType::float32, pooled_shape("x", x.shape(), options)};
  }

  static Tensor max(const Tensor& x, const Options& options) {
    const Conv3DInfo pool = pool_info(x.shape(), options);
    return from_channels_last(window_maxima(to_channels_last(x, options.data_format), {}, pool), options.data_format);
  }

  static TensorType max_grad_type(const Tensor& dy, const Tensor& input, const Tensor& output, const Options& options) {
    expect_dtype("input", input, kFloat);
    const Shape pooled = pooled_shape("input", input.shape(), options);
    if (output.defined()) expect_shape("output", output, pooled);
    expect_shape("dy", dy, pooled);
    return {DType::float32, input.shape()};
  }

  static Tensor max_grad(const Tensor& dy, const Tensor& input, const Options& options) {
    const DataFormat format = options.data_format;
    const Conv3DInfo pool = pool_info(input.shape(), options);
    const Tensor winners = window_winners(to_channels_last(input, format), {}, pool);
    return from_channels_last(route_to_winners(to_channels_last(dy, format), winners, pool), format);
  }

  static TensorType max_grad_grad_type(const Tensor& ddx, const Tensor& input, const Options& options) {
    expect_dtype("input", input, kFloat);
    expect_shape("ddx", ddx, input.shape());
    return {DType::float32, pooled_shape("input", input.shape(), options)};
  }

  static Tensor max_grad_grad(const Tensor& ddx, const Tensor& input, const Options& options) {
    const DataFormat format = options.data_format;
    const Conv3DInfo pool = pool_info(input.shape(), options);
    const Tensor winners = window_winners(to_channels_last(input, format), {}, pool);
    return from_channels_last(pick_winners(to_channels_last(ddx, format), winners, pool, WinnerIndex::in_batch),
                              format);
  }

  static Tensor avg(const Tensor& x, const Options& options) {
    const Conv3DInfo pool = pool_info(x.shape(), options);
    return from_channels_last(average_windows(to_channels_last(x, options.data_format), pool, Direction::forward),
                              options.data_format);
  }

  static TensorType avg_grad_type(const Tensor& dy, const Tensor& input, const AvgGradAttrs& attrs) {
    if (!input.defined() && attrs.input_shape.rank() == 0)
      throw invalid_argument("input is missing, expected a tensor");
    const Shape& shape = input.defined() ? input.shape() : attrs.input_shape;
    expect_shape("dy", dy, pooled_shape("input", shape, attrs.options));
    return {DType::float32, shape};
  }

  static Tensor avg_grad(const Tensor& dy, const TensorType& result, const AvgGradAttrs& attrs) {
    const DataFormat format = attrs.options.data_format;
    const Conv3DInfo pool = pool_info(result.shape, attrs.options);
    return from_channels_last(average_windows(to_channels_last(dy, format), pool, Direction::backward), format);
  }

  static Tensor route(const Tensor& dy, const Tensor& input, const Options& options) {
    return apply_op(kMaxGrad, {dy, input, {}}, options);
  }

  static Tensor max_gradient(const Backprop& g) { return route(g.dy, g.saved("x"), g.attrs<Options>()); }
  static Tensor max_grad_gradient(const Backprop& g) {
    return apply_op(kMaxGradGrad, {g.dy, g.saved("input")}, g.attrs<Options>());
  }
  static Tensor max_grad_grad_gradient(const Backprop& g) { return route(g.dy, g.saved("input"), g.attrs<Options>()); }
  static Tensor avg_gradient(const Backprop& g) {
    return apply_op(kAvgGrad, {g.dy, {}}, AvgGradAttrs{g.attrs<Options>(), g.shape("x")});
  }
  static Tensor avg_grad_gradient(const Backprop& g) {
    return apply_op(N == 2 ? kAvgPool : kAvgPool3D, {g.dy}, g.attrs<AvgGradAttrs>().options);
  }

  static constexpr OpDef max_op(std::string_view name) {
    return {.name = name,
            .inputs = {"x"},
            .infer = infer<pooled_type>,
            .run = kernel<max>,
            .gradients = {{"x", {"x"}, max_gradient}}};
  }

  static constexpr OpDef avg_op(std::string_view name) {
    return {.name = name,
            .inputs = {"x"},
            .infer = infer<pooled_type>,
            .run = kernel<avg>,
            .gradients = {{"x", {}, avg_gradient}},
            .width = WidthRule::follows};
  }
};

template <int N>
constexpr OpDef PoolFamily<N>::kMaxGrad{
    .name = N == 2 ? "MaxPoolGrad" : "MaxPool3DGrad",
    .inputs = {"dy", "input", "output?"},
    .infer = infer<max_grad_type>,
    .run = kernel<max_grad>,
    .gradients = {{"dy", {"input"}, max_grad_gradient}, {"input", {}, zero_gradient}, {"output", {}, zero_gradient}}};

template <int N>
constexpr OpDef PoolFamily<N>::kMaxGradGrad{
    .name = N == 2 ? "MaxPoolGradGrad" : "MaxPool3DGradGrad",
    .inputs = {"ddx", "input"},
    .infer = infer<max_grad_grad_type>,
    .run = kernel<max_grad_grad>,
    .gradients = {{"ddx", {"input"}, max_grad_grad_gradient}, {"input", {}, zero_gradient}}};

template <int N>
constexpr OpDef PoolFamily<N>::kAvgGrad{.name = N == 2 ? "AvgPoolGrad" : "AvgPool3DGrad",
                                        .inputs = {"dy", "input?"},
                                        .infer = infer<avg_grad_type>,
                                        .run = kernel<avg_grad>,
                                        .gradients = {{"dy", {}, avg_grad_gradient}, {"input", {}, zero_gradient}}};

struct ArgmaxPoolAttrs {
  Pool2DOptions options;
  bool include_batch_in_index = false;
};

void fields(AttrReader& in, ArgmaxPoolAttrs& attrs) {
  fields(in.optional("includeBatchInIndex", attrs.include_batch_in_index), attrs.options);
}

TensorTypes argmax_pool_types(const Tensor& x, const ArgmaxPoolAttrs& attrs) {
  if (attrs.options.data_format != DataFormat::channels_last)
    throw invalid_argument("dataFormat is NCHW, expected NHWC");
  const Shape shape = pooled_shape("x", x.shape(), attrs.options);
  return {{DType::float32, shape}, {DType::int32, shape}};
}

Tensors max_pool_and_argmax(const Tensor& x, const ArgmaxPoolAttrs& attrs) {
  const Conv3DInfo pool = pool_info(x.shape(), attrs.options);
  const WinnerIndexProgram to_indices{pool,
                                      attrs.include_batch_in_index ? WinnerIndex::in_batch : WinnerIndex::in_image};
  return {window_maxima(x, {}, pool), run(to_indices, {window_winners(x, {}, pool)}, nullptr, pool.out_shape)};
}

Tensor argmax_pool_gradient(const Backprop& g) {
  return PoolFamily<2>::route(g.dy, g.saved("x"), g.attrs<ArgmaxPoolAttrs>().options);
}

constexpr OpDef kMaxPoolWithArgmax{.name = "MaxPoolWithArgmax",
                                   .inputs = {"x"},
                                   .infer = infer<argmax_pool_types>,
                                   .run = kernel<max_pool_and_argmax>,
                                   .gradients = {{"x", {"x"}, argmax_pool_gradient}}};

}  // namespace

constexpr OpDef kMaxPool = PoolFamily<2>::max_op("MaxPool");
constexpr OpDef kAvgPool = PoolFamily<2>::avg_op("AvgPool");
constexpr OpDef kMaxPool3D = PoolFamily<3>::max_op("MaxPool3D");
constexpr OpDef kAvgPool3D = PoolFamily<3>::avg_op("AvgPool3D");

Tensor max_pool(const Tensor& x, const Pool2DOptions& options) { return apply_op(kMaxPool, {x}, options); }

Tensor avg_pool(const Tensor& x, const Pool2DOptions& options) { return apply_op(kAvgPool, {x}, options); }

Tensor max_pool3d(const Tensor& x, const Pool3DOptions& options) { return apply_op(kMaxPool3D, {x}, options); }

Tensor avg_pool3d(const Tensor& x, const Pool3DOptions& options) { return apply_op(kAvgPool3D, {x}, options); }

MaxPoolResult max_pool_with_argmax(const Tensor& x, const Pool2DOptions& options, bool include_batch_in_index) {
  const Tensors outputs = apply_all(kMaxPoolWithArgmax, {x}, ArgmaxPoolAttrs{options, include_batch_in_index});
  return {outputs[0], outputs[1]};
}

void register_pool(Registry& registry) {
  registry.add({&kMaxPool, &kAvgPool, &kMaxPool3D, &kAvgPool3D, &kMaxPoolWithArgmax});
  registry.add({&PoolFamily<2>::kMaxGrad, &PoolFamily<2>::kMaxGradGrad, &PoolFamily<2>::kAvgGrad});
  registry.add({&PoolFamily<3>::kMaxGrad, &PoolFamily<3>::kMaxGradGrad, &PoolFamily<3>::kAvgGrad});
}

}  // namespace fragflow
