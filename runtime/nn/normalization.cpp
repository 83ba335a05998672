#include "runtime/nn/normalization.h"

#include "fragflow/shaping.h"
#include "runtime/backend/formula.h"
#include "runtime/core/expect.h"
#include "runtime/graph/lengths.h"
#include "runtime/graph/staging.h"

namespace fragflow {

std::vector<int> axes_beside(int channels, int first, int rank) {
  std::vector<int> axes;
  for (int axis = first; axis < rank; ++axis) {
    if (axis != channels) axes.push_back(axis);
  }
  return axes;
}

Tensor folded_batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                         const Tensor& offset, const BatchNormOptions& options) {
  const int axis = normalize_axis("axis", options.axis, x.rank());
  const auto spread = [&](const Tensor& channels) {
    return axis == x.rank() - 1
               ? channels
               : reshape(channels, with_length(std::vector(x.rank() - axis, 1), 0, channels.shape()[0]));
  };
  Tensor factor = rsqrt(variance + options.epsilon);
  if (scale.defined()) factor = factor * scale;
  const Tensor shift = (offset.defined() ? Operand{offset} : 0) - mean * factor;
  return x * spread(factor) + spread(shift);
}

Tensor unit_normalized(const Tensor& x, const Axes& axes, double least_square) {
  return x * rsqrt(maximum(sum(square(x), axes, true), least_square));
}

MeanPasser moving_moments(const Tensor& x, const Variable& mean, const Variable& variance, float momentum,
                          bool is_unbiased) {
  const Effect update = [=](const Tensors& batch, RunContext& context) {
    const float count = static_cast<float>(batch[2].elements()) / static_cast<float>(batch[0].elements());
    const float correction = is_unbiased && count > 1 ? count / (count - 1) : 1;
    const Tensors moved = evaluate_all({.name = "MovingMomentsProgram",
                                        .operands = {{"old_mean", context.latest(mean)},
                                                     {"old_variance", context.latest(variance)},
                                                     {"batch_mean", batch[0]},
                                                     {"batch_variance", batch[1]}},
                                        .uniforms = {{"rate", 1 - momentum}, {"correction", correction}},
                                        .code = R"glsl(
      new_mean = old_mean + (batch_mean - old_mean) * $rate;
      new_variance = old_variance + (batch_variance * $correction - old_variance) * $rate;)glsl",
                                        .results = {{"new_mean"}, {"new_variance"}}});
    context.latest(mean) = moved[0];
    context.latest(variance) = moved[1];
  };
  return [x, update](const MomentsResult& batch) {
    return with_effect(batch.mean, {batch.mean, batch.variance, x}, update);
  };
}

// A group's moments follow from those of its channels, so the input keeps its shape.
Tensor group_norm(const Tensor& x, int groups, const Tensor& scale, const Tensor& offset,
                  const BatchNormOptions& options) try {
  expect_min_rank("x", x.shape(), 2);
  const int axis = normalize_axis("axis", options.axis, x.rank());
  const int channels = x.shape()[axis];
  if (axis == 0 || groups < 1 || channels < 1 || channels % groups != 0) {
    throw invalid_argument(
        "groups is {}, expected a divisor of the channels on axis {} of {}, which is not the batch's", groups, axis,
        x.shape());
  }
  const auto group_mean = [&](const Tensor& of_channels) {
    const Tensor means = mean(reshape_to(of_channels, {{x, 0}, groups, channels / groups}), 2, true);
    return reshape_to(tile(means, {1, 1, channels / groups}), lengths_of(of_channels));
  };
  const MomentsResult each = moments(x, axes_beside(axis, 1, x.rank()), true);
  const Tensor center = group_mean(each.mean);
  const Tensor variance = group_mean(each.variance + squared_difference(each.mean, center));
  return batch_norm(x, center, variance, scale, offset, {options.epsilon, axis});
} catch (const Error& error) {
  throw within("group_norm", error);
}

Tensor rms_norm(const Tensor& x, const Tensor& scale, const LayerNormOptions& options) try {
  const Tensor unit = x * rsqrt(mean(square(x), options.axes, true) + options.epsilon);
  if (!scale.defined()) return unit;
  expect_broadcast("scale", scale.shape(), x.shape());
  return unit * scale;
} catch (const Error& error) {
  throw within("rms_norm", error);
}

}  // namespace fragflow
