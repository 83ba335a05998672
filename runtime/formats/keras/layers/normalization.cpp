#include "fragflow/normalization.h"

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/staging.h"

namespace fragflow {
namespace {

/// Weights that have a value for each place on some axes of a layer's input.
class AxisWeights {
 public:
  AxisWeights(const LayerContext& l, const Shape& input, const std::vector<int>& axes) : l_{l} {
    const int first = axes.empty() ? input.rank() : axes[0];
    spread_.resize(input.rank() - first, 1);
    for (const int axis : axes) dims_.push_back(spread_[axis - first] = known_length(input, axis));
  }

  Tensor weight(const std::string& name, const char* initializer, Weight::Role role = Weight::Role::parameter) const {
    return l_.weight({name, dims_, initializer, role});
  }

  /// One number or one for each place, in the weights' shape.
  Tensor constant(std::string_view name, std::vector<float> values) const {
    const Shape shape{dims_};
    check_shape(name, shape);
    if (values.size() == 1) values.assign(shape.elements(), float{values[0]});
    if (std::ssize(values) != shape.elements()) {
      throw invalid_argument("{} has {} values, expected 1 or the shape {}", name, values.size(), shape);
    }
    return l_.constant({.shape = shape, .floats = std::move(values)});
  }

  /// A weight in a shape that broadcasts to the input's.
  Tensor spread(const Tensor& weight) const { return dims_ == spread_ ? weight : reshape(weight, spread_); }

 private:
  const LayerContext& l_;
  std::vector<int> dims_;
  std::vector<int> spread_;
};

/// Moves a layer's mean and variance towards those of a batch, in one draw. A shared layer goes on from its last call.
Effect moving_moments(const Variable& mean, const Variable& variance, float momentum) {
  return [=](const Tensors& batch, RunContext& context) {
    const Tensors moved = evaluate_all({.name = "MovingMomentsProgram",
                                        .operands = {{"old_mean", context.latest(mean)},
                                                     {"old_variance", context.latest(variance)},
                                                     {"batch_mean", batch[0]},
                                                     {"batch_variance", batch[1]}},
                                        .uniforms = {{"rate", 1 - momentum}},
                                        .code = R"glsl(
      new_mean = old_mean + (batch_mean - old_mean) * $rate;
      new_variance = old_variance + (batch_variance - old_variance) * $rate;)glsl",
                                        .results = {{"new_mean"}, {"new_variance"}}});
    context.latest(mean) = moved[0];
    context.latest(variance) = moved[1];
  };
}

Flows lower_batch_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  l.settings.refuse_flag("renorm");
  const BatchNormOptions options{l.settings.number("epsilon", 1e-3), l.settings.axis("axis", x.rank())};
  const float momentum = l.settings.number("momentum", 0.99);
  const AxisWeights weights{l, x.shape(), {normalize_axis("axis", options.axis, x.rank())}};
  const Tensor gamma = l.settings.flag("scale", true) ? weights.weight("gamma", "ones") : Tensor{};
  const Tensor beta = l.settings.flag("center", true) ? weights.weight("beta", "zeros") : Tensor{};
  const Tensor mean = weights.weight("moving_mean", "zeros", Weight::Role::state);
  const Tensor variance = weights.weight("moving_variance", "ones", Weight::Role::state);

  // The factor and the shift follow from weights alone, so they are worked out once, and the rest fuses.
  Tensor factor = rsqrt(variance + options.epsilon);
  if (gamma.defined()) factor = factor * gamma;
  const Tensor shift = (beta.defined() ? Operand{beta} : 0) - mean * factor;
  const auto training = [&] {
    const BatchNormResult batch = batch_norm_training(x, gamma, beta, options);
    return with_effect(batch.y, {batch.mean, batch.variance},
                       moving_moments(l.variable("moving_mean"), l.variable("moving_variance"), momentum));
  };
  return l.unless_training(x * weights.spread(factor) + weights.spread(shift), training, l.layer.weights[0].variable);
}

Flows lower_layer_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  l.settings.refuse_flag("rms_scaling");
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  l.settings.note("axis", axes);
  const auto weight = [&](const char* flag, const char* name, const char* initializer) {
    if (!l.settings.flag(flag, true)) return Tensor{};
    const AxisWeights weights{l, x.shape(), axes};
    return weights.spread(weights.weight(name, initializer));
  };
  const Tensor gamma = weight("scale", "gamma", "ones");
  return layer_norm(x, gamma, weight("center", "beta", "zeros"), {l.settings.number("epsilon", 1e-3), axes});
}

Flows lower_normalization(const LayerContext& l) {
  const Tensor& x = l.input();
  const AxisWeights weights{l, x.shape(), l.settings.axes("axis", x.rank(), -1)};
  const auto statistic = [&](const char* name, const char* initializer) {
    return weights.spread(l.settings.has("mean") ? weights.constant(name, l.settings.numbers(name))
                                                 : weights.weight(name, initializer, Weight::Role::state));
  };
  const Tensor mean = statistic("mean", "zeros");
  const Tensor deviation = maximum(sqrt(statistic("variance", "ones")), 1e-7);
  return l.settings.flag("invert", false) ? x * deviation + mean : (x - mean) / deviation;
}

}  // namespace

void add_normalization_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["BatchNormalization"] = {lower_batch_normalization, passed};
  table["LayerNormalization"] = {lower_layer_normalization, passed};
  table["Normalization"] = {lower_normalization, passed};
}

}  // namespace fragflow
