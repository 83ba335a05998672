#include <algorithm>

#include "fragflow/normalization.h"
#include "runtime/backend/tensors.h"
#include "runtime/models/layers/layer_writer.h"

namespace fragflow {
namespace {

/// Weights that have a value for each place on some axes of a layer's input.
class AxisWeights {
 public:
  AxisWeights(const LayerWriter& l, const Shape& input, const std::vector<int>& axes) : l_{l} {
    const int first = axes.empty() ? input.rank() : axes[0];
    spread_.resize(input.rank() - first, 1);
    for (const int axis : axes) dims_.push_back(spread_[axis - first] = LayerWriter::known_length(input, axis));
  }

  Edge weight(const std::string& name, const char* initializer, Weight::Role role = Weight::Role::parameter) const {
    return l_.weight({name, dims_, initializer, role});
  }

  /// One number or one for each place, in the weights' shape.
  Edge constant(std::string_view name, std::vector<float> values) const {
    const Shape shape{dims_};
    check_shape(name, shape);
    if (values.size() == 1) values.assign(shape.elements(), float{values[0]});
    if (std::ssize(values) != shape.elements()) {
      throw invalid_argument("{} has {} values, expected 1 or the shape {}", name, values.size(), shape);
    }
    return l_.graph().constant({.shape = shape, .floats = std::move(values)});
  }

  /// A weight in a shape that broadcasts to the input's.
  Edge spread(Edge weight) const { return dims_ == spread_ ? weight : l_.reshape(weight, l_.list(spread_)); }

 private:
  const LayerWriter& l_;
  std::vector<int> dims_;
  std::vector<int> spread_;
};

/// Normalises by the batch's statistics, and moves the layer's own towards them.
struct BatchNormStep {
  Tensors operator()(const Tensors& in, CallContext& context) const {
    const BatchNormResult batch =
        batch_norm_training(in[0], has_scale ? in[1] : Tensor{}, has_offset ? in.back() : Tensor{}, options);
    // A shared layer goes on from its last call.
    const auto latest = [&](const Variable& variable) -> Tensor& {
      for (StateUpdate& update : context.updates) {
        if (update.variable == variable) return update.value;
      }
      return context.updates.emplace_back(StateUpdate{variable, variable.value()}).value;
    };
    const Tensors moved = evaluate_all({.name = "MovingMomentsProgram",
                                        .operands = {{"old_mean", latest(mean)},
                                                     {"old_variance", latest(variance)},
                                                     {"batch_mean", batch.mean},
                                                     {"batch_variance", batch.variance}},
                                        .uniforms = {{"rate", 1 - momentum}},
                                        .code = R"glsl(
      new_mean = old_mean + (batch_mean - old_mean) * $rate;
      new_variance = old_variance + (batch_variance - old_variance) * $rate;)glsl",
                                        .results = {{"new_mean"}, {"new_variance"}}});
    latest(mean) = moved[0];
    latest(variance) = moved[1];
    return {batch.y};
  }

  Variable mean;
  Variable variance;
  BatchNormOptions options;
  float momentum;
  bool has_scale;
  bool has_offset;
};

Flows lower_batch_normalization(const LayerWriter& l) {
  const Flow& x = l.input(2);
  l.settings.refuse_flag("renorm");
  const int axis = l.settings.axis("axis", x.rank());
  l.portable_if(axis == x.rank() - 1);
  const float epsilon = l.settings.number("epsilon", 1e-3);
  const bool has_scale = l.settings.flag("scale", true);
  const bool has_offset = l.settings.flag("center", true);
  const AxisWeights weights{l, x.shape, {axis}};
  std::vector<Edge> operands{x.edge};
  if (has_scale) operands.push_back(weights.weight("gamma", "ones"));
  if (has_offset) operands.push_back(weights.weight("beta", "zeros"));
  const Edge mean = weights.weight("moving_mean", "zeros", Weight::Role::state);
  const Edge variance = weights.weight("moving_variance", "ones", Weight::Role::state);

  // The factor and the shift follow from weights alone, so the executor works them out once.
  Edge factor = l.op("Rsqrt", {l.add(variance, epsilon)});
  if (has_scale) factor = l.multiply(factor, operands[1]);
  const Edge shift = l.subtract(has_offset ? OpWriter::Input{operands.back()} : 0.0F, l.multiply(mean, factor));
  const Edge inference = l.add(l.multiply(x.edge, weights.spread(factor)), weights.spread(shift));

  const BatchNormStep step{l.variable("moving_mean"),
                           l.variable("moving_variance"),
                           {epsilon, axis},
                           l.settings.number("momentum", 0.99),
                           has_scale,
                           has_offset};
  return x.with(l.unless_training(inference, step, operands, operands.size() > 1 ? operands[1] : mean));
}

Flows lower_layer_normalization(const LayerWriter& l) {
  const Flow& x = l.input(2);
  l.settings.refuse_flag("rms_scaling");
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  l.settings.note("axis", axes);
  const Edge centred = l.subtract(x.edge, l.reduce("Mean", x.edge, axes, true));
  const Edge variance = l.reduce("Mean", l.op("Square", {centred}), axes, true);
  Edge y = l.multiply(centred, l.op("Rsqrt", {l.add(variance, l.settings.number("epsilon", 1e-3))}));
  const auto weight = [&](const char* name, const char* initializer) {
    const AxisWeights weights{l, x.shape, axes};
    return weights.spread(weights.weight(name, initializer));
  };
  if (l.settings.flag("scale", true)) y = l.multiply(y, weight("gamma", "ones"));
  if (l.settings.flag("center", true)) y = l.add(y, weight("beta", "zeros"));
  return x.with(y);
}

Flows lower_normalization(const LayerWriter& l) {
  const Flow& x = l.input();
  const AxisWeights weights{l, x.shape, l.settings.axes("axis", x.rank(), -1)};
  const auto statistic = [&](const char* name, const char* initializer) {
    return weights.spread(l.settings.has("mean") ? weights.constant(name, l.settings.numbers(name))
                                                 : weights.weight(name, initializer, Weight::Role::state));
  };
  const Edge mean = statistic("mean", "zeros");
  const Edge deviation = l.op("Maximum", {l.op("Sqrt", {statistic("variance", "ones")}), 1e-7F});
  if (l.settings.flag("invert", false)) return x.with(l.add(l.multiply(x.edge, deviation), mean));
  return x.with(l.op("RealDiv", {l.subtract(x.edge, mean), deviation}));
}

}  // namespace

void add_normalization_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["BatchNormalization"] = {lower_batch_normalization, passed_by_all};
  table["LayerNormalization"] = {lower_layer_normalization, passed_by_all};
  table["Normalization"] = {lower_normalization, passed, false};
}

}  // namespace fragflow
