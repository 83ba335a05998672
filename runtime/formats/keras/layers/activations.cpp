#include "runtime/formats/keras/layers/activations.h"

#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/ops/views.h"

// Activation functions, by name and as layers.

namespace fragflow {
namespace {

constexpr ActivationFunction kKerasActivations[] = {
    {"linear", [](const Tensor& x) { return x; }},
    {"relu", relu},
    {"relu6", relu6},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.2); }},
    {"elu", elu},
    {"selu", selu},
    {"gelu", [](const Tensor& x) { return gelu(x); }},
    {"gelu_new", [](const Tensor& x) { return gelu(x, true); }},
    {"sigmoid", sigmoid},
    {"hard_sigmoid", [](const Tensor& x) { return hard_sigmoid(x, 0.2); }},
    {"hard_sigmoid_keras3", [](const Tensor& x) { return hard_sigmoid(x, 1.0 / 6); }},
    {"swish", swish},
    {"hard_swish", hard_swish},
    {"mish", mish},
    {"tanh", tanh},
    {"exponential", exp},
    {"softplus", softplus},
    {"softsign", softsign},
    {"softmax", [](const Tensor& x) { return softmax(x); }, false},
    {"log_softmax", [](const Tensor& x) { return log_softmax(x); }, false},
};

Flows lower_activation(const LayerContext& l) {
  const Tensor& x = l.input(0);
  const ActivationFunction activate = read_activation(l.settings);
  return activate.name == "linear" ? x : activate(cast(x, DType::float32));
}

Tensor above_threshold(const Tensor& x, float threshold) { return where(x > threshold, x, 0); }

Flows lower_relu(const LayerContext& l) {
  const Tensor& x = l.input();
  const float slope = l.settings.number("negative_slope", 0);
  const float threshold = l.settings.number("threshold", 0);
  const float most = l.settings.has("max_value") ? l.settings.number("max_value") : INFINITY;
  const bool is_relu6 = threshold == 0 && most == 6;
  Tensor y = threshold != 0 ? above_threshold(x, threshold) : is_relu6 ? relu6(x) : relu(x);
  if (std::isfinite(most) && !is_relu6) y = minimum(y, most);
  return slope == 0 ? y : y - relu(threshold - x) * slope;
}

Flows lower_leaky_relu(const LayerContext& l) {
  const float slope = l.settings.number(l.settings.has("negative_slope") ? "negative_slope" : "alpha", 0.3);
  l.settings.note("alpha", slope);
  return leaky_relu(l.input(), slope);
}

Flows lower_prelu(const LayerContext& l) {
  const Tensor& x = l.input(2);
  Shape shape = x.shape();
  if (l.settings.has("shared_axes")) {
    const std::vector<int> shared = l.settings.axes("shared_axes", x.rank());
    l.settings.note("shared_axes", shared);
    for (const int axis : shared) shape[axis] = 1;
  }
  std::vector<int> dims;
  for (int axis = 1; axis < x.rank(); ++axis) dims.push_back(known_length(shape, axis));
  return prelu(x, l.weight({"alpha", dims}));
}

Flows lower_elu(const LayerContext& l) {
  const Tensor& x = l.input();
  const float alpha = l.settings.number("alpha", 1);
  const Tensor y = elu(x);
  return alpha == 1 ? y : where(x > 0, y, y * alpha);
}

Flows lower_thresholded_relu(const LayerContext& l) {
  return above_threshold(l.input(), l.settings.number("theta", 1));
}

Flows lower_softmax(const LayerContext& l) {
  const bool is_given_mask = l.inputs.size() == 2;
  const Tensor& x = is_given_mask ? l.inputs[0].values : l.input(2);
  const std::vector<int> axes = l.settings.axes("axis", x.rank(), -1);
  if (axes.size() == 1) l.settings.axis("axis", x.rank());
  // A mask of steps goes on, and matters only to a softmax across steps. Any other is one of single values.
  const Tensor mask = is_given_mask ? cast(l.inputs[1].values, DType::boolean) : l.mask();
  const bool masks_steps = mask.defined() && mask.rank() == x.rank() - 1;
  Tensor visible = mask;
  if (masks_steps) visible = axes == std::vector{x.rank() - 1} ? Tensor{} : expand_dims(visible, -1);
  const Hiding hiding = visible.defined() && follows_keras3(l) ? Hiding::zeroed : Hiding::lowered;
  return Flow{masked_softmax(x, axes, visible, hiding), masks_steps ? mask : Tensor{}};
}

}  // namespace

Tensor masked_softmax(Tensor logits, const std::vector<int>& axes, const Tensor& visible, Hiding hiding) {
  if (visible.defined()) {
    constexpr double kHiddenLogit = -1e9;
    expect_broadcast("the mask", visible.shape(), logits.shape());
    logits = widen(logits);
    logits = where(visible, logits, hiding == Hiding::lowered ? Operand{logits + kHiddenLogit} : kHiddenLogit);
  }
  Tensor shares;
  if (axes.size() == 1) {
    shares = softmax(logits, axes[0]);
  } else {
    const Tensor powers = exp(logits - max(logits, axes, true));
    shares = powers / sum(powers, axes, true);
  }
  return visible.defined() && hiding == Hiding::zeroed ? where(visible, shares, 0) : shares;
}

ActivationFunction read_activation(const SettingsReader& settings, std::string_view key, const char* fallback) {
  std::string name = settings.text(key, fallback);
  if (name == "silu" || name == "hard_silu") name.replace(name.size() - 4, 4, "swish");
  settings.note(key, name);
  const auto* found = std::ranges::find(kKerasActivations, name, &ActivationFunction::name);
  if (found == std::end(kKerasActivations)) throw unimplemented("the activation {:.80} is unknown", name);
  return *found;
}

void add_activation_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Activation"] = {.lower = lower_activation, .masks = passed, .takes_any_dtype = true};
  table["ReLU"] = {lower_relu, passed};
  table["LeakyReLU"] = {lower_leaky_relu, passed};
  table["PReLU"] = {lower_prelu, passed};
  table["ELU"] = {lower_elu, passed};
  table["ThresholdedReLU"] = {lower_thresholded_relu, passed};
  table["Softmax"] = {lower_softmax, handled};
}

}  // namespace fragflow
