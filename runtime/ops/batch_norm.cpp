#include "runtime/ops/batch_norm.h"

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/views.h"

namespace fragflow {

void fields(AttrReader& in, BatchNormAttrs& attrs) { in.optional("varianceEpsilon", attrs.epsilon); }

TensorTypes normalized_type(const OpCall& call) {
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].defined()) continue;
    expect_dtype(call.op.input_name(i), call.inputs[i], kFloat);
    expect_broadcast(call.op.input_name(i), call.inputs[i].shape(), call.inputs[0].shape());
  }
  return same_as_input(call);
}

void add_optional_operand(Formula& formula, const Formula::Operand& operand, std::string_view statement) {
  if (!operand.tensor.defined()) return;
  formula.operands.push_back(operand);
  formula.code.append(" ").append(statement);
}

namespace {

Tensor batch_norm_kernel(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                         const Tensor& offset, const OpCall& call, const BatchNormAttrs& attrs) {
  // The mean is not folded into the offset, which would round away a spread that is small beside it.
  Formula y{.name = "BatchNormProgram",
            .operands = {{"x", x}, {"mean", mean}, {"variance", variance}},
            .uniforms = {{"epsilon", attrs.epsilon}},
            .code = "float gain = guarded_rsqrt(variance + $epsilon);",
            .width = WidthRule::narrows};
  add_optional_operand(y, {"scale", scale}, "gain *= scale;");
  y.code += " result = (x - mean) * gain;";
  add_optional_operand(y, {"offset", offset}, "result += offset;");
  return evaluate_through(std::move(y), call.epilogue);
}

Tensor inverse_deviation(const Tensor& variance, const Backprop& g) {
  return rsqrt(widen(variance) + g.attrs<BatchNormAttrs>().epsilon);
}

Tensor times_scale(const Tensor& value, const Backprop& g) {
  return g.count("scale") > 0 ? value * g.saved("scale") : value;
}

Tensor batch_norm_dx(const Backprop& g) { return g.dy * times_scale(inverse_deviation(g.saved("variance"), g), g); }

Tensor batch_norm_dmean(const Backprop& g) { return -batch_norm_dx(g); }

Tensor batch_norm_dscale(const Backprop& g) {
  return g.dy * (g.saved("x") - g.saved("mean")) * inverse_deviation(g.saved("variance"), g);
}

Tensor batch_norm_dvariance(const Backprop& g) {
  const Tensor slope = -0.5 / (widen(g.saved("variance")) + g.attrs<BatchNormAttrs>().epsilon);
  return widen(batch_norm_dscale(g)) * times_scale(slope, g);
}

constexpr OpDef batch_norm_op(std::string_view name, const decltype(OpDef::gradients)& gradients) {
  return {.name = name,
          .inputs = {"x", "mean", "variance", "scale?", "offset?"},
          .infer = normalized_type,
          .run = kernel<batch_norm_kernel>,
          .gradients = gradients,
          .width = WidthRule::follows,
          .fusion = Fusion::takes_epilogue};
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

/// Some vectors, each with a value for every channel of `x`.
template <int Count>
TensorTypes per_channel_types(const Tensor& x) {
  return TensorTypes(Count, {DType::float32, {x.shape()[-1]}});
}

/// Moments in one pass cancel badly unless they are taken about a point near the mean. The mean of any sixteenth of
/// the rows is within four standard deviations of it, so at most four bits are lost.
Tensors channel_moments_kernel(const Tensor& x) {
  if (x.elements() == 0) return Tensors(2, mean(x, axes_other_than(x.rank() - 1, x.rank())));
  const Tensor pivot = channel_means({.operands = {{"x", x}}, .code = "result = x;"}, ceil_div(rows_of(x), 16));
  const Tensor about_pivot = channel_means({.operands = {{"x", x}, {"pivot", pivot}},
                                            .code = "linear = x - pivot; squared = linear * linear;",
                                            .results = {{"linear"}, {"squared"}}},
                                           rows_of(x));
  return evaluate_all({.name = "MomentsProgram",
                       .operands = {{"pivot", pivot, 0}, {"linear", about_pivot, 0}, {"squared", about_pivot, 1}},
                       .code = "mean = pivot + linear; variance = guarded_max(squared - linear * linear, 0.0);",
                       .results = {{"mean"}, {"variance"}}});
}

constexpr OpDef kChannelMoments{.name = "_ChannelMoments",
                                .inputs = {"x"},
                                .infer = infer<per_channel_types<2>>,
                                .run = kernel<channel_moments_kernel>,
                                .width = WidthRule::widens};

/// With n = (x - mean) / deviation:  dx = scale / deviation * (dy - mean(dy) - n * mean(dy * n)).
/// This form is made of recorded ops, for gradients of gradients.
Tensors composed_training_gradients(const Backprop& g) {
  const Tensor& x = g.saved("x");
  const Axes rows = axes_other_than(x.rank() - 1, x.rank());
  const MomentsResult batch = moments(x, rows);
  const Tensor inverse = inverse_deviation(batch.variance, g);
  const Tensor normal = (widen(x) - batch.mean) * inverse;
  const Tensor dscale = sum(g.dy * normal, rows);
  const Tensor doffset = sum(g.dy, rows);
  return {times_scale(inverse, g) * (g.dy - (doffset + normal * dscale) / rows_of(x)), dscale, doffset};
}

/// From one pass over `dy` and `x`: the gain, slope and shift of dx, and then dscale and doffset.
Tensors training_sums_kernel(const Tensor& x, const Tensor& dy, const Tensor& mean, const Tensor& variance,
                             const Tensor& scale, const BatchNormAttrs& attrs) {
  const Tensor means = channel_means({.operands = {{"dy", dy}, {"x", x}, {"mean", mean}},
                                      .code = "plain = dy; weighted = dy * (x - mean);",
                                      .results = {{"plain"}, {"weighted"}}},
                                     rows_of(x));
  Formula factors{.name = "BatchNormFactorsProgram",
                  .operands = {{"plain", means, 0}, {"weighted", means, 1}, {"variance", variance}},
                  .uniforms = {{"epsilon", attrs.epsilon}, {"rows", static_cast<float>(rows_of(x))}},
                  .code = R"glsl(
  gain = guarded_rsqrt(variance + $epsilon);
  slope = weighted * gain * gain;
  shift = plain;
  dscale = weighted * gain * $rows;
  doffset = plain * $rows;)glsl",
                  .results = {{"gain"}, {"slope"}, {"shift"}, {"dscale"}, {"doffset"}}};
  add_optional_operand(factors, {"scale", scale}, "gain *= scale;");
  return evaluate_all(factors);
}

Tensor training_dx_kernel(const Tensor& x, const Tensor& dy, const Tensor& mean, const Tensor& gain,
                          const Tensor& slope, const Tensor& shift) {
  return evaluate(
      {.name = "BatchNormBackpropProgram",
       .operands = {{"dy", dy}, {"x", x}, {"mean", mean}, {"shift", shift}, {"gain", gain}, {"slope", slope}},
       .code = "result = gain * (dy - shift - (x - mean) * slope);"});
}

constexpr OpDef kTrainingSums{.name = "_BatchNormTrainingSums",
                              .inputs = {"x", "dy", "mean", "variance", "scale?"},
                              .infer = infer<per_channel_types<5>>,
                              .run = kernel<training_sums_kernel>,
                              .width = WidthRule::widens};

constexpr OpDef kTrainingDx{.name = "_BatchNormTrainingDx",
                            .inputs = {"x", "dy", "mean", "gain", "slope", "shift"},
                            .infer = same_as_input,
                            .run = kernel<training_dx_kernel>,
                            .width = WidthRule::follows};

/// The same as the composed form in two passes, by ops that have no gradients.
Tensors fused_training_gradients(const Backprop& g) {
  const Tensor& x = g.saved("x");
  const Tensor& mean = g.saved("mean");
  const Tensors sums =
      apply_all(kTrainingSums, {x, g.dy, mean, g.saved("variance"), g.saved("scale")}, g.attrs<BatchNormAttrs>());
  return {apply_op(kTrainingDx, {x, g.dy, mean, sums[0], sums[1], sums[2]}), sums[3], sums[4]};
}

/// The gradients for x, scale and offset come from the same sums, so the first to be asked for computes all three.
template <int Input>
Tensor training_gradient(const Backprop& g) {
  if (g.shared.empty()) {
    const bool is_recorded =
        is_watched(g.dy) || is_watched(g.saved("x")) || (g.count("scale") > 0 && is_watched(g.saved("scale")));
    g.shared = is_recorded || g.dy.elements() == 0 ? composed_training_gradients(g) : fused_training_gradients(g);
  }
  return g.shared[Input];
}

constexpr OpDef kBatchNormTraining =
    batch_norm_op("_BatchNormTraining", {{"x", {"x", "mean", "variance", "scale"}, training_gradient<0>},
                                         {"mean", {}, zero_gradient},
                                         {"variance", {}, zero_gradient},
                                         {"scale", {"x", "mean", "variance", "scale"}, training_gradient<1>},
                                         {"offset", {"x", "mean", "variance", "scale"}, training_gradient<2>}});

/// A vector as a tensor that broadcasts along `axis` of `x`.
Tensor along_channels(const Tensor& parameter, const Tensor& x, int axis) {
  if (!parameter.defined() || parameter.rank() != 1 || axis == -1) return parameter;
  std::vector<int> dims(x.rank() - normalize_axis("batch_norm: axis", axis, x.rank()), 1);
  dims[0] = parameter.shape()[0];
  return reshape(parameter, dims);
}

}  // namespace

constexpr OpDef kBatchNorm =
    batch_norm_op("FusedBatchNorm", {{"x", {"variance", "scale"}, batch_norm_dx},
                                     {"mean", {"variance", "scale"}, batch_norm_dmean},
                                     {"variance", {"x", "mean", "variance", "scale"}, batch_norm_dvariance},
                                     {"scale", {"x", "mean", "variance"}, batch_norm_dscale},
                                     {"offset", {}, pass_gradient}});

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const Tensor& scale,
                  const Tensor& offset, const BatchNormOptions& options) {
  Tensors inputs{x};
  for (const Tensor& parameter : {mean, variance, scale, offset}) {
    inputs.push_back(along_channels(parameter, x, options.axis));
  }
  return apply_op(kBatchNorm, inputs, BatchNormAttrs{options.epsilon});
}

BatchNormResult batch_norm_training(const Tensor& x, const Tensor& scale, const Tensor& offset,
                                    const BatchNormOptions& options) {
  return batch_norm_by_batch(x, scale, offset, options, [](const MomentsResult& batch) { return batch.mean; });
}

BatchNormResult batch_norm_by_batch(const Tensor& x, const Tensor& scale, const Tensor& offset,
                                    const BatchNormOptions& options, const MeanPasser& pass_mean) {
  const int axis = normalize_axis("batch_norm_training: axis", options.axis, x.rank());
  expect_dtype("batch_norm_training: x", x, kFloat);
  if (scale.defined()) expect_shape("batch_norm_training: scale", scale, {x.shape()[axis]});
  if (offset.defined()) expect_shape("batch_norm_training: offset", offset, {x.shape()[axis]});
  if (axis != x.rank() - 1) {
    const auto [mean, variance] = moments(x, axes_other_than(axis, x.rank()));
    return {batch_norm(x, pass_mean({mean, variance}), variance, scale, offset, options), stop_gradient(mean),
            stop_gradient(variance)};
  }
  const Tensors batch = apply_all(kChannelMoments, {stop_gradient(x)});
  const Tensor y = apply_op(kBatchNormTraining, {x, pass_mean({batch[0], batch[1]}), batch[1], scale, offset},
                            BatchNormAttrs{options.epsilon});
  return {y, batch[0], batch[1]};
}

void register_batch_norm(Registry& registry) { registry.add({&kBatchNorm, &kBatchNormTraining}); }

}  // namespace fragflow
