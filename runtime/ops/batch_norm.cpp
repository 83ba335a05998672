#include <algorithm>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

struct BatchNormAttrs {
  float epsilon = BatchNormOptions{}.epsilon;
};

void fields(AttrReader& in, BatchNormAttrs& attrs) { in.optional("varianceEpsilon", attrs.epsilon); }

void expect_parameter(std::string_view name, const Tensor& parameter, const Shape& shape) {
  if (!parameter.defined()) return;
  expect_dtype(name, parameter, kFloat);
  const Shape own = with_rank(parameter.shape(), shape.rank());
  const auto fits = [](int length, int whole) { return length == 1 || length == whole; };
  if (!std::equal(own.begin(), own.end(), shape.begin(), shape.end(), fits)) {
    throw invalid_argument("{} has shape {}, expected one that broadcasts to {}", name, parameter.shape(), shape);
  }
}

Tensor batch_norm_kernel(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                         const Tensor& offset, const BatchNormAttrs& attrs) {
  expect_parameter("mean", mean, x.shape());
  expect_parameter("variance", variance, x.shape());
  expect_parameter("scale", scale, x.shape());
  expect_parameter("offset", offset, x.shape());
  Formula gain{.name = "BatchNormGainProgram",
               .operands = {{"variance", variance}},
               .uniforms = {{"epsilon", attrs.epsilon}},
               .code = "result = guarded_rsqrt(variance + $epsilon);"};
  if (scale.defined()) {
    gain.operands.push_back({"scale", scale});
    gain.code += " result *= scale;";
  }
  // The mean is not folded into the offset, which would round away a spread that is small beside it.
  Formula y{.name = "BatchNormProgram", .operands = {{"x", x}, {"mean", mean}}, .code = "result = (x - mean) * gain;"};
  {
    const FullPrecision statistics{x.backend()};
    y.operands.push_back({"gain", evaluate(gain)});
  }
  if (offset.defined()) {
    y.operands.push_back({"offset", offset});
    y.code += " result += offset;";
  }
  return evaluate(y);
}

Tensor inverse_deviation(const Tensor& variance, const Backprop& g) {
  return rsqrt(variance + g.attrs<BatchNormAttrs>().epsilon);
}

Tensor times_scale(const Tensor& value, const Backprop& g) {
  return g.count("scale") > 0 ? value * g.saved("scale") : value;
}

GradConfig batch_norm_gradients() {
  const auto dx = [](const Backprop& g) { return g.dy * times_scale(inverse_deviation(g.saved("variance"), g), g); };
  const auto dscale = [](const Backprop& g) {
    return g.dy * (g.saved("x") - g.saved("mean")) * inverse_deviation(g.saved("variance"), g);
  };
  const auto dvariance = [=](const Backprop& g) {
    return dscale(g) * times_scale(-0.5 / (g.saved("variance") + g.attrs<BatchNormAttrs>().epsilon), g);
  };
  return {"FusedBatchNorm",
          {{"x", {"variance", "scale"}, dx},
           {"mean", {"variance", "scale"}, [=](const Backprop& g) { return -dx(g); }},
           {"variance", {"x", "mean", "variance", "scale"}, dvariance},
           {"scale", {"x", "mean", "variance"}, dscale},
           {"offset", {}, [](const Backprop& g) { return g.dy; }}}};
}

// "_BatchNormTraining" is the same kernel for channels-last `x` with its own mean and variance, which the tape does not
// see: the gradient for `x` includes the paths through them.

int rows_of(const Tensor& x) { return span_of(x.shape(), 0, x.rank() - 1); }

Axes axes_other_than(int channels, int rank) {
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != channels) axes.push_back(axis);
  }
  return axes;
}

/// Moments in one pass cancel badly unless they are taken about a point near the mean. The mean of any sixteenth of
/// the rows is within four standard deviations of it, so at most four bits are lost.
MomentsResult channel_moments(const Tensor& x) {
  const FullPrecision statistics{x.backend()};
  const Tensor pivot = channel_means({.operands = {{"x", x}}, .code = "result = x;"}, ceil_div(rows_of(x), 16))[0];
  const Tensors about_pivot = channel_means({.operands = {{"x", x}, {"pivot", pivot}},
                                             .code = "linear = x - pivot; squared = linear * linear;",
                                             .results = {{"linear"}, {"squared"}}},
                                            rows_of(x));
  const Tensors moments =
      evaluate_all({.name = "MomentsProgram",
                    .operands = {{"pivot", pivot}, {"linear", about_pivot[0]}, {"squared", about_pivot[1]}},
                    .code = "mean = pivot + linear; variance = guarded_max(squared - linear * linear, 0.0);",
                    .results = {{"mean"}, {"variance"}}});
  return {moments[0], moments[1]};
}

/// With n = (x - mean) / deviation:  dx = scale / deviation * (dy - mean(dy) - n * mean(dy * n)).
/// This form is made of recorded ops, for gradients of gradients.
Tensors composed_training_gradients(const Backprop& g) {
  const Tensor& x = g.saved("x");
  const Axes rows = axes_other_than(x.rank() - 1, x.rank());
  const MomentsResult batch = moments(x, rows);
  const Tensor inverse = inverse_deviation(batch.variance, g);
  const Tensor normal = (x - batch.mean) * inverse;
  const Tensor dscale = sum(g.dy * normal, rows);
  const Tensor doffset = sum(g.dy, rows);
  return {times_scale(inverse, g) * (g.dy - (doffset + normal * dscale) / rows_of(x)), dscale, doffset};
}

/// The same in one pass over `dy` and `x` for the sums, and one for dx.
Tensors fused_training_gradients(const Backprop& g) {
  const Tensor& x = g.saved("x");
  const Tensor& mean = g.saved("mean");
  Tensors means;
  Tensors per_channel;
  {
    const FullPrecision statistics{x.backend()};
    means = channel_means({.operands = {{"dy", g.dy}, {"x", x}, {"mean", mean}},
                           .code = "plain = dy; weighted = dy * (x - mean);",
                           .results = {{"plain"}, {"weighted"}}},
                          rows_of(x));
    Formula factors{
        .name = "BatchNormFactorsProgram",
        .operands = {{"plain", means[0]}, {"weighted", means[1]}, {"variance", g.saved("variance")}},
        .uniforms = {{"epsilon", g.attrs<BatchNormAttrs>().epsilon}, {"rows", static_cast<float>(rows_of(x))}},
        .code = R"glsl(
  gain = guarded_rsqrt(variance + $epsilon);
  slope = weighted * gain * gain;
  dscale = weighted * gain * $rows;
  doffset = plain * $rows;)glsl",
        .results = {{"gain"}, {"slope"}, {"dscale"}, {"doffset"}}};
    if (g.count("scale") > 0) {
      factors.operands.push_back({"scale", g.saved("scale")});
      factors.code += " gain *= scale;";
    }
    per_channel = evaluate_all(factors);
  }
  const Tensor dx = evaluate({.name = "BatchNormBackpropProgram",
                              .operands = {{"dy", g.dy},
                                           {"x", x},
                                           {"mean", mean},
                                           {"plain", means[0]},
                                           {"gain", per_channel[0]},
                                           {"slope", per_channel[1]}},
                              .code = "result = gain * (dy - plain - (x - mean) * slope);"});
  return {dx, per_channel[2], per_channel[3]};
}

/// The gradients for x, scale and offset come from the same sums, so the first to be asked for computes all three.
template <int Input>
Tensor training_gradient(const Backprop& g) {
  if (g.shared.empty()) {
    const bool is_recorded =
        is_watched(g.dy) || is_watched(g.saved("x")) || (g.count("scale") > 0 && is_watched(g.saved("scale")));
    g.shared = is_recorded ? composed_training_gradients(g) : fused_training_gradients(g);
  }
  return g.shared[Input];
}

/// A vector as a tensor that broadcasts along `axis` of `x`.
Tensor along_channels(const Tensor& parameter, const Tensor& x, int axis) {
  if (!parameter.defined() || parameter.rank() != 1 || axis == -1) return parameter;
  std::vector<int> dims(x.rank() - normalize_axis("batch_norm: axis", axis, x.rank()), 1);
  dims[0] = parameter.shape()[0];
  return reshape(parameter, dims);
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                  const Tensor& offset, const BatchNormOptions& options) {
  Tensors inputs{x};
  for (const Tensor& parameter : {mean, variance, scale, offset}) {
    inputs.push_back(along_channels(parameter, x, options.axis));
  }
  return run_kernel("FusedBatchNorm", inputs, BatchNormAttrs{options.epsilon});
}

BatchNormResult batch_norm_training(const Tensor& x, const Tensor& scale, const Tensor& offset,
                                    const BatchNormOptions& options) {
  const int axis = normalize_axis("batch_norm_training: axis", options.axis, x.rank());
  expect_dtype("batch_norm_training: x", x, kFloat);
  if (scale.defined()) expect_shape("batch_norm_training: scale", scale, {x.shape()[axis]});
  if (offset.defined()) expect_shape("batch_norm_training: offset", offset, {x.shape()[axis]});
  if (axis != x.rank() - 1 || x.elements() == 0) {
    const auto [mean, variance] = moments(x, axes_other_than(axis, x.rank()));
    return {batch_norm(x, mean, variance, scale, offset, options), stop_gradient(mean), stop_gradient(variance)};
  }
  const auto [mean, variance] = channel_moments(x);
  return {run_kernel("_BatchNormTraining", {x, mean, variance, scale, offset}, BatchNormAttrs{options.epsilon}), mean,
          variance};
}

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset, const LayerNormOptions& options) {
  try {
    const auto [mean, variance] = moments(x, options.axes, true);
    return batch_norm(x, mean, variance, scale, offset, {.epsilon = options.epsilon});
  } catch (const Error& error) {
    throw within("layer_norm", error);
  }
}

void register_batch_norm(Registry& registry) {
  for (const char* name : {"FusedBatchNorm", "_BatchNormTraining"}) {
    registry.add(KernelConfig{name, {"x", "mean", "variance", "scale?", "offset?"}, kFloat, kernel(batch_norm_kernel)});
  }
  registry.add(batch_norm_gradients());
  const std::vector<std::string_view> saves{"x", "mean", "variance", "scale"};
  registry.add(GradConfig{"_BatchNormTraining",
                          {{"x", saves, training_gradient<0>},
                           {"mean", {}, zero_gradient},
                           {"variance", {}, zero_gradient},
                           {"scale", saves, training_gradient<1>},
                           {"offset", saves, training_gradient<2>}}});
}

}  // namespace fragflow
