#include <algorithm>

#include "fragflow/conv.h"
#include "fragflow/einsum.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/pool.h"
#include "runtime/core/expect.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/nn/normalization.h"
#include "runtime/ops/block_moves.h"
#include "runtime/ops/windows.h"

// Convolutions, pools, matrix products and normalisation.

namespace fragflow {
namespace {

int first_spatial_axis(DataFormat format) { return format == DataFormat::channels_last ? 1 : 2; }

/// The spatial entries of an attribute that has one for every axis.
template <int N>
Extent<N> spatial_attr(const Attrs& attrs, std::string_view name) {
  const std::vector<int> all = attrs.get(name, std::vector<int>(N + 2, 1));
  const DataFormat format = data_format_attr(attrs);
  if (all.size() != N + 2 || all[0] != 1 || all[format == DataFormat::channels_last ? N + 1 : 1] != 1) {
    throw invalid_argument("{} is {}, expected {} numbers with 1 for the batch and the channels", name, Shape{all},
                           N + 2);
  }
  Extent<N> spatial;
  std::copy_n(all.begin() + first_spatial_axis(format), N, spatial.begin());
  return spatial;
}

/// The spatial pairs, if the batch and the channels are not padded.
template <int N>
std::optional<Paddings> spatial_paddings(const Paddings& all, DataFormat format) {
  constexpr std::array<int, 2> kNone{};
  if (all.size() != N + 2 || all[0] != kNone || all[format == DataFormat::channels_last ? N + 1 : 1] != kNone) {
    return {};
  }
  const auto first = all.begin() + first_spatial_axis(format);
  return Paddings(first, first + N);
}

template <int N>
Padding padding_attr(const Attrs& attrs) {
  const auto& name = attrs.get<std::string>("padding");
  if (name == "SAME") return Padding::same();
  if (name == "VALID") return Padding::valid();
  if (name != "EXPLICIT") throw invalid_argument("padding is {}, expected SAME, VALID or EXPLICIT", name);
  const auto& flat = attrs.get<std::vector<int>>("explicit_paddings");
  Paddings pairs;
  for (std::size_t i = 0; i + 1 < flat.size(); i += 2) pairs.push_back({flat[i], flat[i + 1]});
  if (const auto spatial = spatial_paddings<N>(pairs, data_format_attr(attrs))) return Padding::sides(*spatial);
  throw invalid_argument("explicit_paddings is {}, expected {} pairs with zeros for the batch and the channels",
                         Shape{flat}, N + 2);
}

template <int N>
ConvOptions<N> conv_attrs(const Attrs& attrs) {
  return {.strides = spatial_attr<N>(attrs, "strides"),
          .pad = padding_attr<N>(attrs),
          .dilations = spatial_attr<N>(attrs, attrs.contains("rates") ? "rates" : "dilations"),
          .data_format = data_format_attr(attrs)};
}

template <int N>
PoolOptions<N> pool_attrs(const Attrs& attrs) {
  return {.filter_size = spatial_attr<N>(attrs, "ksize"),
          .strides = spatial_attr<N>(attrs, "strides"),
          .pad = padding_attr<N>(attrs),
          .data_format = data_format_attr(attrs)};
}

/// Runs an op that takes its channels last.
Tensor in_format(DataFormat format, const Tensor& x, const std::function<Tensor(const Tensor&)>& op) {
  return x.rank() < 3 ? op(x) : from_channels_last(op(to_channels_last(x, format)), format);
}

/// The same for one whose options have the format.
template <typename Options, typename Windowed>
Tensor in_format_of(Options options, const Tensor& x, Windowed op) {
  const DataFormat format = std::exchange(options.data_format, DataFormat::channels_last);
  return in_format(format, x, [&](const Tensor& last) { return op(last, options); });
}

template <int N>
Op convolution_op(Tensor (*convolve)(const Tensor&, const Tensor&, const ConvOptions<N>&), const Attrs& attrs) {
  const auto filter_format = attrs.get<std::string>("filter_format", "HWIO");
  if (filter_format != "HWIO") throw unimplemented("filter_format is {}, expected HWIO", filter_format);
  return [convolve, options = conv_attrs<N>(attrs)](OpInputs& in) {
    expect_rank("x", in[0].shape(), N + 2);
    return in_format_of(options, in[0], [&](const Tensor& x, const auto& last) { return convolve(x, in[1], last); });
  };
}

Op matmul_op(std::string_view transpose_a, std::string_view transpose_b, const Attrs& attrs) {
  return [options = MatMulOptions{attrs.get(transpose_a, false), attrs.get(transpose_b, false)}](OpInputs& in) {
    expect_min_rank("a", in[0].shape(), 2);
    expect_min_rank("b", in[1].shape(), 2);
    return matmul(in[0], in[1], options);
  };
}

Op bias_add_op(const Attrs& attrs) {
  return [format = data_format_attr(attrs)](OpInputs& in) {
    return in_format(format, in[0], [&](const Tensor& x) { return x + in[1]; });
  };
}

/// From x, scale, offset, mean and variance.
Op fused_batch_norm_op(const Attrs& attrs) {
  return [format = data_format_attr(attrs), epsilon = attrs.get("epsilon", 1e-4F),
          training = attrs.get("is_training", false)](OpInputs& in) {
    return in_format(format, in[0], [&](const Tensor& x) {
      if (training) return batch_norm_training(x, in[1], in[2], {.epsilon = epsilon}).y;
      return folded_batch_norm(x, in[3], in[4], in[1], in[2], {.epsilon = epsilon});
    });
  };
}

/// An entry of `fused_ops`, and how many further inputs it takes.
std::pair<Op, int> fused_step(const std::string& name, Attrs attrs) {
  if (name == "GeluExact" || name == "GeluApproximate") {
    return {[approximate = name == "GeluApproximate"](OpInputs& in) { return gelu(in[0], approximate); }, 0};
  }
  constexpr std::string_view kKnown[] = {"Add",     "AddV2",    "BiasAdd",  "Elu",  "FusedBatchNorm", "LeakyRelu",
                                         "Mish",    "Mul",      "Prelu",    "Relu", "Relu6",          "Selu",
                                         "Sigmoid", "Softplus", "Softsign", "Tanh"};
  if (std::ranges::count(kKnown, name) == 0) throw unimplemented("fused_ops has the unknown op {}", name);
  attrs["alpha"] = attrs.get("leakyrelu_alpha", 0.2F);
  const GraphOp& def = op_table().at(name);
  return {def.make(attrs), def.inputs.least - 1};
}

/// A product, then the `fused_ops`, each of which takes its further inputs in turn.
Op fused_product_op(std::string_view product, const Attrs& attrs) {
  std::vector<std::pair<Op, int>> steps{{op_table().at(product).make(attrs), 1}};
  int inputs = 2;
  for (const std::string& name : attrs.get("fused_ops", std::vector<std::string>{})) {
    if (name != "NoOp") inputs += steps.emplace_back(fused_step(name, attrs)).second;
  }
  return [steps, inputs](OpInputs& in) {
    if (in.size() != inputs) throw invalid_argument("has {} inputs, but its fused_ops take {}", in.size(), inputs);
    Tensor y = in[0];
    int next = 1;
    for (const auto& [op, further] : steps) {
      OpInputs own{in.backend, {y}};
      for (int i = 0; i < further; ++i) own.tensors.push_back(in[next++]);
      y = op(own)[0];
    }
    return y;
  };
}

template <int N>
void add_conv_gradients(OpTable& table, std::string_view for_input, std::string_view for_filter,
                        Tensor (*input)(const Tensor&, const Tensor&, const Shape&, const ConvOptions<N>&),
                        decltype(input) filter) {
  table.add_with_attrs(for_input, 3, [=](const Attrs& attrs) -> Op {
    return [=, options = conv_attrs<N>(attrs)](OpInputs& in) {
      const Shape shape = to_channels_last(Shape{in.ints(0, N + 2)}, options.data_format);
      return in_format_of(options, in[2],
                          [&](const Tensor& dy, const auto& last) { return input(dy, in[1], shape, last); });
    };
  });
  table.add_with_attrs(for_filter, 3, [=](const Attrs& attrs) -> Op {
    return [=, options = conv_attrs<N>(attrs)](OpInputs& in) { return filter(in[0], in[2], in.ints(1), options); };
  });
}

void add_product_ops(OpTable& table) {
  table.add_with_attrs("Conv2D", 2, std::bind_front(convolution_op<2>, conv2d));
  table.add_with_attrs("DepthwiseConv2dNative", 2, std::bind_front(convolution_op<2>, depthwise_conv2d));
  table.add_with_attrs("Conv3D", 2, std::bind_front(convolution_op<3>, conv3d));
  table.add_with_attrs("MatMul", 2, std::bind_front(matmul_op, "transpose_a", "transpose_b"));
  table.add_with_attrs("BatchMatMul", 2, std::bind_front(matmul_op, "adj_x", "adj_y"));
  table.alias("DepthwiseConv2dNative", {"DepthwiseConv2d"});
  table.alias("BatchMatMul", {"BatchMatMulV2", "BatchMatMulV3"});
  for (const auto& [name, product] : {std::pair{"_FusedConv2D", "Conv2D"},
                                      {"_FusedConv3D", "Conv3D"},
                                      {"FusedDepthwiseConv2dNative", "DepthwiseConv2dNative"},
                                      {"_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative"},
                                      {"_FusedMatMul", "MatMul"}}) {
    table.add_with_attrs(name, {2, Arity::kMany}, std::bind_front(fused_product_op, product));
  }
  add_conv_gradients<2>(table, "Conv2DBackpropInput", "Conv2DBackpropFilter", conv2d_transpose, conv2d_backprop_filter);
  add_conv_gradients<2>(table, "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter",
                        depthwise_conv2d_transpose, depthwise_conv2d_backprop_filter);
  add_conv_gradients<3>(table, "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", conv3d_transpose,
                        conv3d_backprop_filter);
  table.add_with_attrs("Einsum", {1, Arity::kMany}, [](const Attrs& attrs) -> Op {
    return [equation = attrs.get<std::string>("equation")](OpInputs& in) { return einsum(equation, in.all()); };
  });
}

/// The gradient of a maximum takes x, y and dy; that of an average takes the shape of x, and dy.
template <int N>
void add_pool(OpTable& table, std::string_view name, std::string_view gradient, int gradient_inputs,
              Tensor (*pool)(const Tensor&, const PoolOptions<N>&)) {
  table.add_with_attrs(name, 1, [=](const Attrs& attrs) -> Op {
    return [=, options = pool_attrs<N>(attrs)](OpInputs& in) { return in_format_of(options, in[0], pool); };
  });
  table.add_with_attrs(gradient, gradient_inputs, [=](const Attrs& attrs) -> Op {
    return [=, options = pool_attrs<N>(attrs)](OpInputs& in) {
      return input_gradient([&](const Tensor& x) { return pool(x, options); },
                            in.size() == 3 ? in[0] : in.backend.zeros(in.ints(0)), in[in.size() - 1]);
    };
  });
}

void add_window_ops(OpTable& table) {
  add_pool<2>(table, "MaxPool", "MaxPoolGrad", 3, max_pool);
  add_pool<2>(table, "AvgPool", "AvgPoolGrad", 2, avg_pool);
  add_pool<3>(table, "MaxPool3D", "MaxPool3DGrad", 3, max_pool3d);
  add_pool<3>(table, "AvgPool3D", "AvgPool3DGrad", 2, avg_pool3d);
  table.add_with_attrs("MaxPoolV2", 3, [](const Attrs& attrs) -> Op {
    return [attrs](OpInputs& in) {
      Attrs all = attrs;
      all["ksize"] = in.ints(1);
      all["strides"] = in.ints(2);
      return in_format_of(pool_attrs<2>(all), in[0], max_pool);
    };
  });
  table
      .add_with_attrs("MaxPoolWithArgmax", 1,
                      [](const Attrs& attrs) -> Op {
                        return [options = pool_attrs<2>(attrs),
                                with_batch = attrs.get("include_batch_in_index", false)](OpInputs& in) {
                          const MaxPoolResult pooled = max_pool_with_argmax(in[0], options, with_batch);
                          return OpResults{pooled.values, pooled.indices};
                        };
                      })
      .output_names = {"output", "argmax"};
  table.add_with_attrs("ExtractImagePatches", 1, [](const Attrs& attrs) -> Op {
    const Conv2DOptions moves = conv_attrs<2>(attrs);
    const Window<2> window{spatial_attr<2>(attrs, "ksizes"), moves.strides, moves.dilations, moves.pad};
    return [window](OpInputs& in) { return extract_image_patches(in[0], window); };
  });
  table.add_with_attrs("Dilation2D", 2, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](OpInputs& in) { return dilation2d(in[0], in[1], options); };
  });
  table.add_with_attrs("Dilation2DBackpropInput", 3, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](OpInputs& in) {
      return input_gradient([&](const Tensor& x) { return dilation2d(x, in[1], options); }, in[0], in[2]);
    };
  });
  table.add_with_attrs("Dilation2DBackpropFilter", 3, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](OpInputs& in) {
      return input_gradient([&](const Tensor& filter) { return dilation2d(in[0], filter, options); }, in[1], in[2]);
    };
  });
}

LocalResponseOptions local_response_attrs(const Attrs& attrs) {
  return {attrs.get("depth_radius", 5), attrs.get("bias", 1.0F), attrs.get("alpha", 1.0F), attrs.get("beta", 0.5F)};
}

void add_normalization_ops(OpTable& table) {
  table.add_with_attrs("BiasAdd", 2, bias_add_op);
  table.alias("BiasAdd", {"BiasAddV1"});
  GraphOp& norm = table.add_with_attrs("FusedBatchNorm", 5, fused_batch_norm_op);
  norm.output_names = {"y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"};
  norm.count_outputs = [](const NodeDef&) { return 1; };
  table.alias("FusedBatchNorm", {"FusedBatchNormV2", "FusedBatchNormV3"});
  table.add_with_attrs("LRN", 1, [](const Attrs& attrs) -> Op {
    return
        [options = local_response_attrs(attrs)](OpInputs& in) { return local_response_normalization(in[0], options); };
  });
  table.add_with_attrs("LRNGrad", 3, [](const Attrs& attrs) -> Op {
    return [options = local_response_attrs(attrs)](OpInputs& in) {
      return input_gradient([&](const Tensor& x) { return local_response_normalization(x, options); }, in[1], in[0]);
    };
  });
}

}  // namespace

void add_network_ops(OpTable& table) {
  add_product_ops(table);
  add_window_ops(table);
  add_normalization_ops(table);
}

}  // namespace fragflow
