#include <algorithm>
#include <map>
#include <numeric>

#include "base/shapes.h"
#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/pool.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/tfjs/export_ops.h"
#include "runtime/graph/lengths.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/einsum.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/windows.h"

// The exports of convolutions, pools, products and normalisation.

namespace fragflow {
namespace {

/// One number for each axis, with the channels last.
template <int N>
std::vector<int> for_every_axis(const Extent<N>& spatial, int others = 1) {
  std::vector<int> all(N + 2, others);
  std::ranges::copy(spatial, all.begin() + 1);
  return all;
}

template <int N>
Paddings padding_of_every_axis(const Padding& pad) {
  if (pad.rounding != Rounding::floor) throw unimplemented("a window that rounds up has no form in a graph model");
  Paddings all(N + 2);
  for (std::size_t i = 0; i < N && !pad.cells.empty(); ++i) all[i + 1] = pad.cells[i % pad.cells.size()];
  return all;
}

/// A windowed op of TensorFlow, which has its channels last, for a result of `shape`.
template <typename Options>
Tensor windowed_node(const char* op, const Tensors& inputs, const Options& options, Attrs attrs, const Shape& shape) {
  attrs["strides"] = for_every_axis(options.strides);
  attrs["padding"] = std::string{options.pad.is_same ? "SAME" : "VALID"};
  attrs["data_format"] = std::string{options.strides.size() == 3 ? "NDHWC" : "NHWC"};
  const TensorType type{DType::float32, to_channels_last(shape, options.data_format)};
  return tensorflow_node(op, inputs, std::move(attrs), {type})[0];
}

/// TensorFlow.js has no groups, so each is an op of its own.
Tensor group_by_group(int groups, const Tensor& x, const Tensor& filter,
                      const std::function<Tensor(const Tensor&, const Tensor&)>& convolve) {
  if (groups <= 1) return convolve(x, filter);
  Tensors parts = split(x, groups, -1);
  const Tensors filters = split(filter, groups, -1);
  std::ranges::transform(parts, filters, parts.begin(), convolve);
  return concat(parts, -1);
}

/// An op's shape for one group.
Shape of_one_group(const Shape& shape, DataFormat format, int groups) {
  const int axis = format == DataFormat::channels_last ? shape.rank() - 1 : 1;
  return groups > 1 ? with_length(shape, axis, shape[axis] / groups) : shape;
}

template <int N>
Tensors export_convolution(const char* op, const ExportCall& call) {
  const auto& options = call.attrs<ConvOptions<N>>();
  if (std::ranges::max(options.strides) > 1 && std::ranges::max(options.dilations) > 1) return {};
  Tensor x = to_channels_last(call.in[0], options.data_format);
  if (!options.pad.cells.empty()) x = pad(x, padding_of_every_axis<N>(options.pad));
  const int groups = x.shape()[-1] / std::max(call.in[1].shape()[N], 1);
  const Tensor y = group_by_group(groups, x, call.in[1], [&](const Tensor& part, const Tensor& filter) {
    return windowed_node(op, {part, filter}, options, {{"dilations", for_every_axis(options.dilations)}},
                         of_one_group(call.result().shape, options.data_format, groups));
  });
  return {from_channels_last(y, options.data_format)};
}

/// All that a transposed convolution spreads `dy` to, before any padding is taken off: a convolution that runs
/// backwards over `dy` with zeros between its cells.
template <int N>
Tensor spread_by_convolution(const OpDef& forward, Tensor dy, const Tensor& filter, const ConvOptions<N>& options) {
  std::vector<int> spatial(N);
  std::iota(spatial.begin(), spatial.end(), 1);
  Paddings margins(N + 2);
  for (const int axis : spatial) {
    margins[axis].fill((filter.shape()[axis - 1] - 1) * options.dilations[axis - 1]);
    Lengths lengths = lengths_of(dy);
    lengths[axis] = lengths[axis] * options.strides[axis - 1];
    Paddings gaps(N + 3);
    gaps[axis + 1][1] = options.strides[axis - 1] - 1;
    if (gaps[axis + 1][1] > 0) dy = reshape_to(pad(expand_dims(dy, axis + 1), gaps), lengths);
  }
  const auto backwards = [&](const Tensor& taps) {
    const ConvOptions<N> dense{.dilations = options.dilations};
    return reverse(apply_op(forward, {reverse(pad(dy, margins), spatial), taps}, dense), spatial);
  };
  if (&forward != &kDepthwiseConv2D) {
    return backwards(transpose(filter, N == 2 ? std::vector{0, 1, 3, 2} : std::vector{0, 1, 2, 4, 3}));
  }
  const Shape& taps = filter.shape();
  const Tensor each = backwards(reshape(filter, {taps[0], taps[1], -1, 1}));
  return sum(reshape_to(each, {{each, 0}, {each, 1}, {each, 2}, taps[2], taps[3]}), -1);
}

/// TensorFlow.js transposes only a plain Conv2D, and would ignore its dilations.
template <int N>
Tensors export_transposed(const OpDef& forward, ExportCall& call) {
  const auto& attrs = call.attrs<ConvGradientAttrs<N>>();
  const ConvOptions<N>& options = attrs.options;
  std::vector<int> order = numbers_below(N + 2);
  const Shape known = to_channels_last(attrs.shape, options.data_format);
  const int groups = known[-1] / std::max(call.in[1].shape()[N], 1);
  Tensor shape = call.lengths_or(attrs.shape.dims());
  if (options.data_format != DataFormat::channels_last) {
    shape = gather(shape, call.list(to_channels_last(Shape{order}, options.data_format).dims()));
  }
  if (groups > 1) shape = floor_divide(shape, call.list(with_length(std::vector(N + 2, 1), N + 1, groups).dims()));

  const Shape part_shape = of_one_group(attrs.shape, options.data_format, groups);
  const auto transposed = [&](const Tensor& dy, const Tensor& filter) {
    if (&forward == &kConv2D && std::ranges::max(options.dilations) == 1 && options.pad.cells.empty()) {
      return windowed_node("Conv2DBackpropInput", {shape, filter, dy}, options, {}, part_shape);
    }
    const Tensor whole = spread_by_convolution(forward, dy, filter, options);
    std::vector<int> before;
    for (const auto& margin : padding_of_every_axis<N>(options.pad)) before.push_back(margin[0]);
    Tensor begin = call.list(before);
    if (options.pad.is_same) {
      const Tensor reach = tensorflow_node("Shape", {whole}, {}, {type_of(shape)})[0];
      begin = floor_divide(relu(reach + 1 - call.list(for_every_axis(options.strides)) - shape), 2);
    }
    const TensorType type{DType::float32, to_channels_last(part_shape, options.data_format)};
    return tensorflow_node("Slice", {whole, begin, shape}, {}, {type})[0];
  };
  const Tensor y = group_by_group(groups, to_channels_last(call.in[0], options.data_format), call.in[1], transposed);
  return {from_channels_last(y, options.data_format)};
}

template <int N>
Tensors export_pool(const char* op, const ExportCall& call) {
  const auto& options = call.attrs<PoolOptions<N>>();
  if (padding_of_every_axis<N>(options.pad) != Paddings(N + 2)) return {};
  const Tensor y = windowed_node(op, {to_channels_last(call.in[0], options.data_format)}, options,
                                 {{"ksize", for_every_axis(options.filter_size)}}, call.result().shape);
  return {from_channels_last(y, options.data_format)};
}

/// TensorFlow.js can share one matrix over a batch, but gets any other broadcast wrong.
Tensors export_matmul(const ExportCall& call) {
  const auto [transpose_a, transpose_b] = call.attrs<MatMulOptions>();
  Tensors in = call.in;
  const int rank = call.result().shape.rank();
  if (rank == 2) return call.as("MatMul", in, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
  const auto batch = [](const Tensor& x) { return axes_of(x.shape(), 0, x.rank() - 2); };
  for (int i = 0; i < 2 && call.in[0].rank() > 2 && call.in[1].rank() > 2 && batch(call.in[0]) != batch(call.in[1]);
       ++i) {
    in[i] = in[i] + zeros_like(sum(call.in[1 - i], {-2, -1}, true));
  }
  return call.as("BatchMatMulV2", in, {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
}

/// TensorFlow.js takes two operands at most, with no ellipsis, diagonal or broadcast, and ignores the letters' case.
Tensors export_einsum(const ExportCall& call) {
  const std::vector<std::string> parts = einsum_letters(call.attrs<EinsumAttrs>().equation, call.in);
  std::map<char, int> lengths;
  for (std::size_t i = 0; i < call.in.size(); ++i) {
    for (int axis = 0; axis < call.in[i].rank(); ++axis) {
      const char letter = parts[i][axis];
      const int length = call.in[i].shape()[axis];
      const bool broadcasts = (lengths.try_emplace(letter, length).first->second == 1) != (length == 1);
      if (broadcasts || parts[i].find(letter) != parts[i].rfind(letter)) return {};
    }
  }
  if (call.in.size() == 1) return call.as("Einsum", call.in, {{"equation", parts[0] + "->" + parts[1]}, {"N", 1}});
  Tensors product{call.in[0]};
  std::string letters = parts[0];
  for (std::size_t i = 1; i < call.in.size(); ++i) {
    std::string kept = letters;
    for (const char letter : parts[i]) kept.append(letters.find(letter) == std::string::npos ? 1 : 0, letter);
    if (i + 1 == call.in.size()) kept = parts.back();
    product = call.as("Einsum", {product[0], call.in[i]},
                      {{"equation", fmt::format("{},{}->{}", letters, parts[i], kept)}, {"N", 2}});
    letters = kept;
  }
  return product;
}

Tensors export_softmax(const ExportCall& call) {
  const Tensor& x = call.in[0];
  const int axis = normalize_axis("axis", call.attrs<SoftmaxAttrs>().axis, x.rank());
  if (axis == x.rank() - 1) return call.as(std::string{call.node.op->name}, call.in);
  return {swapped_with_last(apply_op(*call.node.op, {swapped_with_last(x, axis)}, SoftmaxAttrs{}), axis)};
}

Tensors export_batch_norm(const ExportCall& call) {
  const Tensors& in = call.in;
  const float epsilon = call.attrs<BatchNormAttrs>().epsilon;
  const auto is_vector = [&](const Tensor& each) { return each.defined() && each.shape() == Shape{in[0].shape()[3]}; };
  if (in[0].rank() == 4 && std::count_if(in.begin(), in.end(), is_vector) == 4) {
    return call.as("FusedBatchNormV3", {in[0], in[3], in[4], in[1], in[2]},
                   {{"epsilon", epsilon}, {"is_training", false}});
  }
  const Tensor factor = rsqrt(in[2] + epsilon);
  const Tensor scaled = (in[0] - in[1]) * (in[3].defined() ? factor * in[3] : factor);
  return {in[4].defined() ? scaled + in[4] : scaled};
}

}  // namespace

void add_network_exports(ExportRules& rules) {
  rules.insert({{&kConv2D, std::bind_front(export_convolution<2>, "Conv2D")},
                {&kConv3D, std::bind_front(export_convolution<3>, "Conv3D")},
                {&kDepthwiseConv2D, std::bind_front(export_convolution<2>, "DepthwiseConv2dNative")},
                {&kConv2DTranspose, std::bind_front(export_transposed<2>, std::cref(kConv2D))},
                {&kConv3DTranspose, std::bind_front(export_transposed<3>, std::cref(kConv3D))},
                {&kDepthwiseConv2DTranspose, std::bind_front(export_transposed<2>, std::cref(kDepthwiseConv2D))},
                {&kMaxPool, std::bind_front(export_pool<2>, "MaxPool")},
                {&kAvgPool, std::bind_front(export_pool<2>, "AvgPool")},
                {&kMaxPool3D, std::bind_front(export_pool<3>, "MaxPool3D")},
                {&kAvgPool3D, std::bind_front(export_pool<3>, "AvgPool3D")},
                {&kMatMul, export_matmul},
                {&kEinsum, export_einsum},
                {&kSoftmax, export_softmax},
                {&kLogSoftmax, export_softmax},
                {&kBatchNorm, export_batch_norm}});
}

}  // namespace fragflow
