#include "runtime/formats/keras/layers/activations.h"

#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/nn/attention.h"
#include "runtime/ops/views.h"

// Activation functions, by name and as layers.

namespace fragflow {
namespace {

struct NamedActivation {
  std::string_view name;
  Tensor (*function)(const Tensor& x);
  bool is_elementwise = true;
};

constexpr NamedActivation kKerasActivations[] = {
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

using Activate = std::function<Tensor(const Tensor&)>;

// Each reads the settings that start with `scope`.

Activate read_relu(const SettingsReader& settings, const std::string& scope) {
  const float slope = settings.number(scope + "negative_slope", 0);
  const float threshold = settings.number(scope + "threshold", 0);
  const float most = settings.has(scope + "max_value") ? settings.number(scope + "max_value") : INFINITY;
  return [=](const Tensor& x) { return keras_relu(x, slope, threshold, most); };
}

Activate read_leaky_relu(const SettingsReader& settings, const std::string& scope) {
  const float slope =
      settings.number(scope + (settings.has(scope + "negative_slope") ? "negative_slope" : "alpha"), 0.3);
  settings.note(scope + "alpha", slope);
  return [slope](const Tensor& x) { return leaky_relu(x, slope); };
}

Activate read_elu(const SettingsReader& settings, const std::string& scope) {
  return [alpha = settings.number(scope + "alpha", 1)](const Tensor& x) { return keras_elu(x, alpha); };
}

Activate read_thresholded_relu(const SettingsReader& settings, const std::string& scope) {
  return [theta = settings.number(scope + "theta", 1)](const Tensor& x) { return where(x > theta, x, 0); };
}

constexpr std::pair<std::string_view, Activate (*)(const SettingsReader&, const std::string&)> kActivationLayers[] = {
    {"ReLU", read_relu}, {"LeakyReLU", read_leaky_relu}, {"ELU", read_elu}, {"ThresholdedReLU", read_thresholded_relu}};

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

Tensor keras_relu(const Tensor& x, double slope, double threshold, double most) {
  const bool is_relu6 = threshold == 0 && most == 6;
  Tensor y = threshold != 0 ? where(x > threshold, x, 0) : is_relu6 ? relu6(x) : relu(x);
  if (std::isfinite(most) && !is_relu6) y = clip(y, 0, most);
  return slope == 0 ? y : y - relu(threshold - x) * slope;
}

Tensor keras_elu(const Tensor& x, double alpha) { return alpha == 1 ? elu(x) : where(x > 0, x, elu(x) * alpha); }

ActivationFunction read_activation(const SettingsReader& settings, std::string_view key, const char* fallback) {
  std::string name = settings.text(key, fallback);
  if (name == "silu" || name == "hard_silu") name.replace(name.size() - 4, 4, "swish");
  if (name == "softmax_v2" || name == "log_softmax_v2") name.resize(name.size() - 3);  // Those of tf.nn.
  settings.note(key, name);
  const std::string scope = fmt::format("{}.", key);
  for (const auto& [kind, read] : kActivationLayers) {
    if (name == kind) return {name, read(settings, scope)};
  }
  if (name == "Activation" && settings.has(scope + "activation"))
    return read_activation(settings, scope + "activation");
  if (name == "Softmax") {
    const int axis = settings.extent(scope + "axis", 1, -1, SettingsReader::kAnyInt)[0];
    return {name, [axis](const Tensor& x) { return softmax(x, axis); }, false};
  }
  const auto* found = std::ranges::find(kKerasActivations, name, &NamedActivation::name);
  if (found == std::end(kKerasActivations)) throw unimplemented("the activation {:.80} is unknown", name);
  return {name, found->function, found->is_elementwise};
}

void add_activation_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Activation"] = {.lower = lower_activation, .masks = passed, .takes_any_dtype = true};
  for (const auto& [kind, read] : kActivationLayers) {
    table[std::string{kind}] = {[read = read](const LayerContext& l) { return read(l.settings, "")(l.input()); },
                                passed};
  }
  table["PReLU"] = {lower_prelu, passed};
  table["Softmax"] = {lower_softmax, handled};
}

}  // namespace fragflow
