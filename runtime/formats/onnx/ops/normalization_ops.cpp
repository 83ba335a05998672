#include <string>
#include <utility>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/formats/onnx/ops/window.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

Tensor hardmax(const Tensor& x, int axis) {
  const Tensor places = ending_at_axis(x.backend().arange(0, x.shape()[axis], 1, DType::int32), axis, x.rank());
  return cast(places == expand_dims(argmax(x, axis), axis), DType::float32);
}

/// Before opset 13, all axes from `axis` on count as one.
void add_softmax_like(OnnxTable& table, std::string name, Tensor (*along)(const Tensor&, int)) {
  table.add_with_attrs(std::move(name), 1, [along](const OnnxNode& node) -> OnnxOp {
    const bool flattens = node.opset < 13;
    return [along, flattens, given = node.get("axis", flattens ? 1 : -1)](const OpInputs& in) {
      const Shape& shape = in[0].shape();
      const int axis = normalize_axis("axis", given, shape.rank());
      if (!flattens || span_of(shape, axis + 1, shape.rank()) == 1) return along(in[0], axis);
      return reshape(along(reshape(in[0], {span_of(shape, 0, axis), span_of(shape, axis, shape.rank())}), 1), shape);
    };
  });
}

float normalization_epsilon(const OnnxNode& node) {
  // Statistics are always taken in 32 bits.
  node.ignore({"stash_type"});
  return node.get("epsilon", 1e-5F);
}

/// A vector with a value for each channel of `x`, as a tensor that broadcasts to it.
Tensor over_channels(std::string_view name, const Tensor& values, const Tensor& x) {
  expect_min_rank("X", x.shape(), 2);
  expect_shape(name, values, {x.shape()[1]});
  return ending_at_axis(values, 1, x.rank());
}

OnnxOp make_batch_normalization(const OnnxNode& node) {
  if (node.wants(3) || node.wants(4)) throw unimplemented("the outputs saved_mean and saved_var are not supported");
  const bool trains =
      node.opset < 14 ? denies_test_mode(node) || node.wants(1) || node.wants(2) : node.get("training_mode", false);
  return [trains, epsilon = normalization_epsilon(node), momentum = node.get("momentum", 0.9F),
          is_spatial = node.get("spatial", true)](const OpInputs& in) -> Tensors {
    // A vector is a batch of one channel.
    const Tensor x = in[0].rank() == 1 ? expand_dims(in[0], 1) : in[0];
    expect_min_rank("X", x.shape(), 2);
    const Shape each = axes_of(x.shape(), 1, is_spatial ? 2 : kMaxRank);
    int input = 0;
    for (const char* name : {"scale", "B", "input_mean", "input_var"}) expect_shape(name, in[++input], each);
    std::vector<int> others = axes_from(each.rank() + 1, x);
    others.push_back(0);
    const auto [mean, variance] = trains ? moments(x, others) : MomentsResult{in[3], in[4]};
    // In this form all but one multiplication and one addition follow from the weights alone.
    const Tensor factor = in[1] * rsqrt(variance + epsilon);
    const auto spread = [&](const Tensor& values) { return ending_at_axis(values, each.rank(), x.rank()); };
    Tensor y = x * spread(factor) + spread(in[2] - mean * factor);
    if (in[0].rank() == 1) y = squeeze(y, {1});
    if (!trains) return {y};
    return {y, in[3] * momentum + mean * (1 - momentum), in[4] * momentum + variance * (1 - momentum)};
  };
}

OnnxOp make_instance_normalization(const OnnxNode& node) {
  return [epsilon = normalization_epsilon(node)](const OpInputs& in) {
    const Tensor& x = in[0];
    return layer_norm(x, over_channels("scale", in[1], x), over_channels("B", in[2], x), {epsilon, axes_from(2, x)});
  };
}

OnnxOp make_group_normalization(const OnnxNode& node) {
  const int groups = node.get<int>("num_groups");
  expect_at_least("num_groups", groups, 1);
  return [groups, epsilon = normalization_epsilon(node), scales_groups = node.opset < 21](const OpInputs& in) {
    const Tensor& x = in[0];
    expect_min_rank("X", x.shape(), 2);
    const int channels = x.shape()[1];
    if (channels % groups != 0) {
      throw invalid_argument("num_groups is {}, expected a divisor of the {} channels", groups, channels);
    }
    // Only the channels' means are split into groups, so `x` may keep its channels wherever they are.
    const Shape grouped{x.shape()[0], groups, channels / groups};
    const auto group_mean = [&](const Tensor& values) {
      const Tensor means = mean(values, axes_from(2, x), true);
      return reshape(broadcast_to(mean(reshape(means, grouped), 2, true), grouped), means.shape());
    };
    const auto parameter = [&](std::string_view name, const Tensor& values) {
      if (!scales_groups || values.shape() != Shape{groups}) return over_channels(name, values, x);
      return over_channels(name, reshape(broadcast_to(expand_dims(values, 1), axes_of(grouped, 1)), {channels}), x);
    };
    const Tensor center = group_mean(x);
    return batch_norm(x, center, group_mean(squared_difference(widen(x), center)), parameter("scale", in[1]),
                      parameter("bias", in[2]), {.epsilon = epsilon});
  };
}

OnnxOp make_layer_normalization(const OnnxNode& node) {
  return [axis = node.get("axis", -1), epsilon = normalization_epsilon(node)](const OpInputs& in) -> Tensors {
    const Tensor& x = in[0];
    const auto [mean, variance] = moments(x, axes_from(normalize_axis("axis", axis, x.rank()), x), true);
    return {batch_norm(x, mean, variance, in[1], in.optional(2), {.epsilon = epsilon}), mean,
            rsqrt(variance + epsilon)};
  };
}

OnnxOp make_rms_normalization(const OnnxNode& node) {
  return [axis = node.get("axis", -1), epsilon = normalization_epsilon(node)](const OpInputs& in) {
    const Tensor& x = in[0];
    expect_broadcast("scale", in[1].shape(), x.shape());
    const Tensor power = mean(square(widen(x)), axes_from(normalize_axis("axis", axis, x.rank()), x), true);
    return x * rsqrt(power + epsilon) * in[1];
  };
}

OnnxOp make_lp_normalization(const OnnxNode& node) {
  const int power = node.get("p", 2);
  if (power != 1 && power != 2) throw invalid_argument("p is {}, expected 1 or 2", power);
  return [power, axis = node.get("axis", -1)](const OpInputs& in) {
    const Tensor& x = in[0];
    return divide_no_nan(x, power == 1 ? sum(abs(x), axis, true) : sqrt(sum(square(widen(x)), axis, true)));
  };
}

OnnxOp make_mean_variance_normalization(const OnnxNode& node) {
  return [axes = node.get<std::vector<int>>("axes", {0, 2, 3})](const OpInputs& in) {
    const auto [mean, variance] = moments(in[0], axes, true);
    return (in[0] - mean) / (sqrt(variance) + 1e-9);
  };
}

OnnxOp make_local_response(const OnnxNode& node) {
  const int size = node.get<int>("size");
  expect_at_least("size", size, 1);
  const LocalResponseOptions options{.depth_radius = (size - 1) / 2,
                                     .bias = node.get("bias", 1.0F),
                                     .alpha = node.get("alpha", 1e-4F) / static_cast<float>(size),
                                     .beta = node.get("beta", 0.75F)};
  return [size, options](const OpInputs& in) {
    const Tensor& x = in[0];
    expect_min_rank("X", x.shape(), 2);
    constexpr DataFormat kFormat = DataFormat::channels_first;
    if (size % 2 == 1) {
      return from_channels_last(local_response_normalization(to_channels_last(x, kFormat), options), kFormat);
    }
    const SlidingAxis sliding{
        .cells = x.shape()[1], .windows = x.shape()[1], .taps = size, .before = options.depth_radius};
    return x * pow(options.bias + options.alpha * sum(window_taps(square(widen(x)), 1, sliding), 1), -options.beta);
  };
}

}  // namespace

void add_normalization_ops(OnnxTable& table) {
  add_softmax_like(table, "Softmax", softmax);
  add_softmax_like(table, "LogSoftmax", log_softmax);
  add_softmax_like(table, "Hardmax", hardmax);

  table.add_with_attrs("BatchNormalization", 5, make_batch_normalization).trains({1, 2});
  table.add_with_attrs("InstanceNormalization", 3, make_instance_normalization).trains({1, 2});
  table.add_with_attrs("GroupNormalization", 3, make_group_normalization).trains({1, 2});
  table.add_with_attrs("LayerNormalization", {2, 3}, make_layer_normalization)
      .trains({1, 2})
      .typed_by([](const OnnxNode& node) {
        return std::vector{node.type(0), node.get("stash_type", OnnxType::float32)};
      });
  table.add_with_attrs("RMSNormalization", 2, make_rms_normalization).trains({1}).typed_like(1);
  table.add_with_attrs("LpNormalization", 1, make_lp_normalization);
  table.add_with_attrs("MeanVarianceNormalization", 1, make_mean_variance_normalization);
  table.add_with_attrs("LRN", 1, make_local_response);
}

}  // namespace fragflow
