#include "fragflow/normalization.h"

#include <algorithm>
#include <vector>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/lengths.h"
#include "runtime/nn/normalization.h"
#include "runtime/ops/batch_norm.h"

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

  /// One number, or one for each place, in a shape that broadcasts to the input's.
  Tensor constant(std::string_view name, std::vector<float> values) const {
    if (values.size() == 1) return l_.constant(HostTensor::scalar(values[0]));
    const Shape shape{dims_};
    if (std::ssize(values) != shape.elements()) {
      throw invalid_argument("{} has {} values, expected 1 or the shape {}", name, values.size(), shape);
    }
    return l_.constant({.shape = spread_, .floats = std::move(values)});
  }

  /// A weight in a shape that broadcasts to the input's.
  Tensor spread(const Tensor& weight) const { return dims_ == spread_ ? weight : reshape(weight, spread_); }

 private:
  const LayerContext& l_;
  std::vector<int> dims_;
  std::vector<int> spread_;
};

/// `batch_norm_training` by the statistics of the steps that count.
Tensor masked_batch_norm(const Tensor& x, const Tensor& mask, const Tensor& gamma, const Tensor& beta,
                         const BatchNormOptions& options, const AxisWeights& channels, const MeanPasser& pass_mean) {
  const std::vector<int> axes = axes_beside(normalize_axis("axis", options.axis, x.rank()), 0, x.rank());
  const auto total = [&](const Tensor& terms) { return sum(where(expand_dims(mask, -1), terms, 0), axes); };
  const Tensor count = maximum(total(ones_like(x)), 1);
  const Tensor mean = total(x) / count;
  const Tensor variance = total(squared_difference(x, channels.spread(mean))) / count;
  return batch_norm(x, pass_mean({mean, variance}), variance, gamma, beta, options);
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

  // On images and volumes Keras 2 takes no notice of a mask, and moves towards the variance with Bessel's correction.
  const bool is_fused =
      l.settings.is_on("fused") && (x.rank() == 4 || x.rank() == 5) && (options.axis == -1 || options.axis == 1);
  const auto training = [&] {
    const MeanPasser move_moments =
        moving_moments(x, l.variable("moving_mean"), l.variable("moving_variance"), momentum, is_fused);
    return l.mask().defined() && !is_fused ? masked_batch_norm(x, l.mask(), gamma, beta, options, weights, move_moments)
                                           : batch_norm_by_batch(x, gamma, beta, options, move_moments).y;
  };
  return l.unless_training(folded_batch_norm(x, mean, variance, gamma, beta, options), training,
                           l.layer.weights[0].variable);
}

Flows lower_layer_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  l.settings.note("axis", axes);
  const auto weight = [&](bool exists, const char* name, const char* initializer) {
    if (!exists) return Tensor{};
    const AxisWeights weights{l, x.shape(), axes};
    return weights.spread(weights.weight(name, initializer));
  };
  const bool only_scales = l.settings.is_on("rms_scaling");
  const Tensor gamma = weight(l.settings.flag("scale", true) || only_scales, "gamma", "ones");
  const Tensor beta = weight(l.settings.flag("center", true) && !only_scales, "beta", "zeros");
  const float epsilon = l.settings.number("epsilon", 1e-3);
  // For all its name, that setting divides by the standard deviation.
  if (only_scales) return x * rsqrt(moments(x, axes, true).variance + epsilon) * gamma;
  return layer_norm(x, gamma, beta, {epsilon, axes});
}

Flows lower_group_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  if (l.mask().defined() && !follows_keras3(l)) throw unimplemented("Keras 2's use of a mask is not supported");
  const int axis = normalize_axis("axis", l.settings.axis("axis", x.rank()), x.rank());
  const int channels = known_length(x.shape(), axis);
  const int given = l.settings.extent("groups", 1, 32, -1)[0];
  l.settings.note("groups", given);
  const int groups = given == -1 ? channels : given;
  if (groups == 0 || channels % groups != 0) {
    throw invalid_argument("groups is {}, expected -1 or a divisor of {} channels", given, channels);
  }
  const AxisWeights weights{l, x.shape(), {axis}};
  const Tensor gamma = l.settings.flag("scale", true) ? weights.weight("gamma", "ones") : Tensor{};
  const Tensor beta = l.settings.flag("center", true) ? weights.weight("beta", "zeros") : Tensor{};
  return group_norm(x, groups, gamma, beta, {l.settings.number("epsilon", 1e-3), axis});
}

// As in Keras, the scale lines up with the last axes, whichever are normalised.
Flows lower_rms_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  return rms_norm(x, AxisWeights{l, x.shape(), axes}.weight("scale", "ones"),
                  {l.settings.number("epsilon", 1e-6), axes});
}

Flows lower_unit_normalization(const LayerContext& l) {
  const Tensor& x = l.input(2);
  return unit_normalized(x, l.settings.axes("axis", x.rank(), -1), follows_keras3(l) ? 1e-24 : 1e-12);
}

Flows lower_normalization(const LayerContext& l) {
  const Tensor& x = l.input();
  const AxisWeights weights{l, x.shape(), l.settings.axes("axis", x.rank(), -1)};
  const auto statistic = [&](const char* name, const char* initializer) {
    if (l.settings.has("mean")) return weights.constant(name, l.settings.numbers(name));
    return weights.spread(weights.weight(name, initializer, Weight::Role::state));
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
  table["GroupNormalization"] = {lower_group_normalization, passed};
  table["RMSNormalization"] = {lower_rms_normalization};
  table["UnitNormalization"] = {lower_unit_normalization, passed};
  table["Normalization"] = {lower_normalization, passed};
}

}  // namespace fragflow
