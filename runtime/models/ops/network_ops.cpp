#include <algorithm>

#include "base/shapes.h"
#include "fragflow/einsum.h"
#include "fragflow/normalization.h"
#include "fragflow/pool.h"
#include "runtime/core/apply.h"
#include "runtime/core/expect.h"
#include "runtime/models/ops/op_table.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/matmul.h"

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

/// A convolution of inputs x and filter. A third input holds the paddings of a Pad that was folded into it.
template <int N>
struct GraphConvolution {
  const OpDef* op;
  bool depthwise = false;
  ConvOptions<N> options{};

  int channel_axis() const { return options.data_format == DataFormat::channels_last ? N + 1 : 1; }

  Shape shape(const Inputs& in) const {
    std::vector<int> dims = in.values[0].shape().dims();
    const Shape& filter = in.values[1].shape();
    expect_rank("x", dims, N + 2);
    expect_rank("filter", filter, N + 2);
    const Paddings paddings = in.size() == 3 ? in.paddings(2) : Paddings{};
    for (std::size_t axis = 0; axis < std::min(paddings.size(), dims.size()); ++axis) {
      dims[axis] = checked_length("x", std::int64_t{dims[axis]} + paddings[axis][0] + paddings[axis][1]);
    }
    std::rotate(dims.begin() + channel_axis(), dims.begin() + channel_axis() + 1, dims.end());
    Window<N> window{.strides = options.strides, .dilations = options.dilations, .pad = options.pad};
    std::copy_n(filter.begin(), N, window.filter_size.begin());
    const int channels = span_of(filter, depthwise ? N : N + 1, N + 2);
    if constexpr (N == 2) {
      dims = compute_conv2d_info(dims, window, channels).out_shape.dims();
    } else {
      dims = compute_conv3d_info(dims, window, channels).out_shape.dims();
    }
    std::rotate(dims.begin() + channel_axis(), dims.end() - 1, dims.end());
    return dims;
  }

  Tensor run(const Inputs& in, const Formula* epilogue) const {
    Tensor x = in[0];
    ConvOptions<N> padded = options;
    if (in.size() == 3) {
      const auto spatial = spatial_paddings<N>(in.paddings(2), options.data_format);
      if (spatial && !options.pad.is_same && options.pad.cells.empty()) {
        padded.pad = Padding::sides(*spatial);
      } else {
        x = pad(x, in.paddings(2));
      }
    }
    return apply_call({.op = *op, .inputs = {x, in[1]}, .attrs = padded, .epilogue = epilogue})[0];
  }
};

template <int N>
GraphOp convolution_def(GraphConvolution<N> kind) {
  return {.inputs = 2, .product = [kind](const Attrs& attrs) {
            GraphConvolution<N> conv = kind;
            conv.options = conv_attrs<N>(attrs);
            return Product{[conv](const Inputs& in) { return conv.shape(in); },
                           [conv](const Inputs& in, const Formula* epilogue) { return conv.run(in, epilogue); }};
          }};
}

Shape matmul_result_shape(const Shape& a, const Shape& b, const MatMulOptions& options) {
  expect_min_rank("a", a, 2);
  expect_min_rank("b", b, 2);
  std::vector<int> dims =
      broadcast_shapes(std::vector<int>(a.begin(), a.end() - 2), std::vector<int>(b.begin(), b.end() - 2)).dims();
  dims.push_back(a[options.transpose_a ? -1 : -2]);
  dims.push_back(b[options.transpose_b ? -2 : -1]);
  return dims;
}

GraphOp matmul_def(std::string_view transpose_a, std::string_view transpose_b) {
  return {
      .inputs = 2, .product = [=](const Attrs& attrs) {
        const MatMulOptions options{attrs.get(transpose_a, false), attrs.get(transpose_b, false)};
        return Product{
            [=](const Inputs& in) { return matmul_result_shape(in.values[0].shape(), in.values[1].shape(), options); },
            [=](const Inputs& in, const Formula* epilogue) {
              return apply_call({.op = kMatMul, .inputs = {in[0], in[1]}, .attrs = options, .epilogue = epilogue})[0];
            }};
      }};
}

/// Applies an elementwise op to `x` and a vector that runs along its channels.
int per_channel(Expansion& out, std::string_view op, int x, int vector, const Attrs& attrs) {
  if (data_format_attr(attrs) == DataFormat::channels_first)
    vector = out.emit("_AlongChannels", {vector, out.emit("Rank", {x})});
  return out.emit(op, {x, vector});
}

/// From x, scale, offset, mean and variance. The two factors depend only on weights, so they are worked out once.
int expand_batch_norm(Expansion& out, const std::vector<int>& in, const Attrs& attrs) {
  const int epsilon = out.constant(HostTensor::scalar(attrs.get("epsilon", 1e-4F)));
  const int scale = out.emit("Mul", {in[1], out.emit("Rsqrt", {out.emit("Add", {in[4], epsilon})})});
  const int shift = out.emit("Sub", {in[2], out.emit("Mul", {in[3], scale})});
  return per_channel(out, "Add", per_channel(out, "Mul", in[0], scale, attrs), shift, attrs);
}

/// A product, then the `fused_ops`, each of which takes its further inputs in turn.
int expand_fused_product(std::string_view product, Expansion& out, const std::vector<int>& in, const Attrs& attrs) {
  int y = out.emit(product, {in[0], in[1]}, attrs);
  std::size_t next = 2;
  for (const std::string& op : attrs.get("fused_ops", std::vector<std::string>{})) {
    if (op == "NoOp") continue;
    const auto def = op_table().find(op);
    const bool known = def != op_table().end() &&
                       (!def->second.kernel.empty() || op == "BiasAdd" || op == "LeakyRelu" || op == "FusedBatchNorm");
    if (!known) throw unimplemented("fused_ops has the unknown op {}", op);
    std::vector<int> inputs{y};
    while (std::ssize(inputs) < def->second.inputs.least) {
      if (next == in.size()) throw invalid_argument("has {} inputs, too few for the fused {}", in.size(), op);
      inputs.push_back(in[next++]);
    }
    Attrs own = attrs;
    own["alpha"] = attrs.get("leakyrelu_alpha", 0.2F);
    y = out.emit(op, inputs, own);
  }
  return y;
}

template <int N>
void add_conv_gradients(OpTable& table, std::string_view for_input, std::string_view for_filter,
                        Tensor (*input)(const Tensor&, const Tensor&, const Shape&, const ConvOptions<N>&),
                        decltype(input) filter) {
  table.add_with_attrs(for_input, 3, [=](const Attrs& attrs) -> Op {
    return [=, options = conv_attrs<N>(attrs)](Inputs& in) { return input(in[2], in[1], in.ints(0), options); };
  });
  table.add_with_attrs(for_filter, 3, [=](const Attrs& attrs) -> Op {
    return [=, options = conv_attrs<N>(attrs)](Inputs& in) { return filter(in[0], in[2], in.ints(1), options); };
  });
}

void add_product_ops(OpTable& table) {
  table["Conv2D"] = convolution_def<2>({&kConv2D});
  table["DepthwiseConv2dNative"] = convolution_def<2>({&kDepthwiseConv2D, true});
  table["Conv3D"] = convolution_def<3>({&kConv3D});
  table["MatMul"] = matmul_def("transpose_a", "transpose_b");
  table["BatchMatMul"] = matmul_def("adj_x", "adj_y");
  table.alias("DepthwiseConv2dNative", {"DepthwiseConv2d"});
  table.alias("BatchMatMul", {"BatchMatMulV2", "BatchMatMulV3"});
  for (const auto& [name, product] : {std::pair{"_FusedConv2D", "Conv2D"},
                                      {"_FusedConv3D", "Conv3D"},
                                      {"FusedDepthwiseConv2dNative", "DepthwiseConv2dNative"},
                                      {"_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative"},
                                      {"_FusedMatMul", "MatMul"}}) {
    table.add_compound(name, {2, GraphOp::kMany}, std::bind_front(expand_fused_product, product));
  }
  add_conv_gradients<2>(table, "Conv2DBackpropInput", "Conv2DBackpropFilter", conv2d_transpose, conv2d_backprop_filter);
  add_conv_gradients<2>(table, "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter",
                        depthwise_conv2d_transpose, depthwise_conv2d_backprop_filter);
  add_conv_gradients<3>(table, "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", conv3d_transpose,
                        conv3d_backprop_filter);
  table.add_with_attrs("Einsum", {1, GraphOp::kMany}, [](const Attrs& attrs) -> Op {
    return [equation = attrs.get<std::string>("equation")](Inputs& in) { return einsum(equation, in.all()); };
  });
}

/// The gradient of a maximum takes x, y and dy; that of an average takes the shape of x, and dy.
template <int N>
void add_pool(OpTable& table, std::string_view name, std::string_view gradient, int gradient_inputs,
              Tensor (*pool)(const Tensor&, const PoolOptions<N>&)) {
  table.add_with_attrs(name, 1, [=](const Attrs& attrs) -> Op {
    return [=, options = pool_attrs<N>(attrs)](Inputs& in) { return pool(in[0], options); };
  });
  table.add_with_attrs(gradient, gradient_inputs, [=](const Attrs& attrs) -> Op {
    return [=, options = pool_attrs<N>(attrs)](Inputs& in) {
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
    return [attrs](Inputs& in) {
      Attrs all = attrs;
      all["ksize"] = in.ints(1);
      all["strides"] = in.ints(2);
      return max_pool(in[0], pool_attrs<2>(all));
    };
  });
  table
      .add_with_attrs("MaxPoolWithArgmax", 1,
                      [](const Attrs& attrs) -> Op {
                        return [options = pool_attrs<2>(attrs),
                                with_batch = attrs.get("include_batch_in_index", false)](Inputs& in) {
                          const MaxPoolResult pooled = max_pool_with_argmax(in[0], options, with_batch);
                          return Values{pooled.values, pooled.indices};
                        };
                      })
      .output_names = {"output", "argmax"};
  table.add_with_attrs("Dilation2D", 2, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](Inputs& in) { return dilation2d(in[0], in[1], options); };
  });
  table.add_with_attrs("Dilation2DBackpropInput", 3, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](Inputs& in) {
      return input_gradient([&](const Tensor& x) { return dilation2d(x, in[1], options); }, in[0], in[2]);
    };
  });
  table.add_with_attrs("Dilation2DBackpropFilter", 3, [](const Attrs& attrs) -> Op {
    return [options = conv_attrs<2>(attrs)](Inputs& in) {
      return input_gradient([&](const Tensor& filter) { return dilation2d(in[0], filter, options); }, in[1], in[2]);
    };
  });
}

LocalResponseOptions local_response_attrs(const Attrs& attrs) {
  return {attrs.get("depth_radius", 5), attrs.get("bias", 1.0F), attrs.get("alpha", 1.0F), attrs.get("beta", 0.5F)};
}

void add_normalization_ops(OpTable& table) {
  table.add("_AlongChannels", 2, [](Inputs& in) {
    std::vector<int> dims(std::clamp(in.integer(1) - 1, 1, kMaxRank), 1);
    dims[0] = -1;
    return reshape(in[0], dims);
  });
  table.add_compound("BiasAdd", 2, [](Expansion& out, const std::vector<int>& in, const Attrs& attrs) {
    return per_channel(out, "Add", in[0], in[1], attrs);
  });
  table.add_with_attrs("_NormalizeByBatch", 3, [](const Attrs& attrs) -> Op {
    const BatchNormOptions options{.epsilon = attrs.get("epsilon", 1e-4F),
                                   .axis = data_format_attr(attrs) == DataFormat::channels_last ? -1 : 1};
    return [=](Inputs& in) { return batch_norm_training(in[0], in[1], in[2], options).y; };
  });
  table
      .add_compound("FusedBatchNorm", 5,
                    [](Expansion& out, const std::vector<int>& in, const Attrs& attrs) {
                      return attrs.get("is_training", false)
                                 ? out.emit("_NormalizeByBatch", {in[0], in[1], in[2]}, attrs)
                                 : expand_batch_norm(out, in, attrs);
                    })
      .output_names = {"y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"};
  table.alias("FusedBatchNorm", {"FusedBatchNormV2", "FusedBatchNormV3"});
  table.add_with_attrs("LRN", 1, [](const Attrs& attrs) -> Op {
    return [options = local_response_attrs(attrs)](Inputs& in) { return local_response_normalization(in[0], options); };
  });
  table.add_with_attrs("LRNGrad", 3, [](const Attrs& attrs) -> Op {
    return [options = local_response_attrs(attrs)](Inputs& in) {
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
