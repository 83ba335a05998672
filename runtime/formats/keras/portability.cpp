#include "runtime/formats/keras/portability.h"

#include <algorithm>
#include <map>
#include <set>

namespace fragflow {
namespace {

// Each rule says whether TensorFlow.js's layer of that kind computes what Keras's does for one call. If any does not,
// the model is saved as a graph model.

/// One call of a layer, with the settings that lowering resolved.
struct PortedCall : LayerUse {
  /// Whether a setting has this value, or played no part.
  bool is(std::string_view key, const LayerSetting& value) const {
    const auto found = layer.resolved.find(key);
    return found == layer.resolved.end() || found->second == value;
  }
  bool has(std::string_view key) const { return layer.resolved.contains(key); }
  bool is_set(std::string_view key) const { return !is(key, false); }
  bool is_number(std::string_view key) const {
    return std::holds_alternative<double>(layer.resolved.find(key)->second.value());
  }
  bool is_channels_last() const { return is("data_format", "channels_last"); }
  bool is_dilated() const { return !is("dilation_rate", std::vector(rank - 2, 1)); }

  const LayerDef& layer;
};
using PortabilityRule = bool (*)(const PortedCall&);

bool always_ports(const PortedCall& /*unused*/) { return true; }

/// For a layer that TensorFlow.js does not pass a mask through.
bool ports_unmasked(const PortedCall& c) { return !c.takes_mask; }

bool merge_ports(const PortedCall& c) { return c.inputs > 1 && !c.takes_mask; }

bool window_ports(const PortedCall& c) {
  const bool is_causal = c.has("padding") && c.is("padding", "causal");
  return (c.rank == 4 || c.is_channels_last()) && !is_causal && c.is("groups", 1) && !c.is_set("keepdims");
}

bool undilated_window_ports(const PortedCall& c) {
  return window_ports(c) && !c.is_dilated() && !c.has("output_padding");
}

bool cell_ports(const PortedCall& c) { return !c.is_set("reset_after") && c.is_channels_last(); }

bool recurrence_ports(const PortedCall& c) {
  const bool has_initial_state = c.inputs > 1;
  const bool shows_states = has_initial_state || c.is_set("return_state");
  // TensorFlow.js lists the states of stacked cells from the last to the first.
  if (c.layer.parts.size() > 1 && shows_states && !c.is_set("reverse_state_order")) return false;
  const bool takes_no_mask =
      c.is_set("zero_output_for_mask") || has_initial_state || c.is_set("stateful") || c.rank == 5;
  return cell_ports(c) && !(c.takes_mask && takes_no_mask);
}

/// TensorFlow.js makes the backward layer from the forward one.
bool bidirectional_ports(const PortedCall& c) {
  const LayerDef& forward = c.layer.parts[0];
  LayerSettings mirrored = c.layer.parts[1].resolved;
  mirrored.insert_or_assign("go_backwards", forward.resolved.at("go_backwards"));
  return forward.kind == c.layer.parts[1].kind && forward.resolved == mirrored;
}

bool time_distributed_ports(const PortedCall& c) {
  const LayerDef& inner = c.layer.parts[0];
  return c.takes_mask ? inner.kind == "Dense" : std::ranges::none_of(inner.uses, &LayerUse::gives_mask);
}

/// The layers that TensorFlow.js has, and when each computes what Keras's does. Its image layers are left out, as they
/// sample other places, and so is CategoryEncoding, which refuses the input that it declared.
const std::map<std::string_view, PortabilityRule>& portability_rules() {
  using C = const PortedCall&;
  static const auto rules = [] {
    std::map<std::string_view, PortabilityRule> by_kind;
    const auto add = [&](std::initializer_list<std::string_view> kinds, PortabilityRule rule) {
      for (const std::string_view kind : kinds) by_kind[kind] = rule;
    };
    add({"Model", "InputLayer", "Dense", "Embedding", "Masking", "Activation", "PReLU", "Dropout", "SpatialDropout1D",
         "GaussianNoise", "GaussianDropout", "AlphaDropout", "Dot", "Reshape", "Permute", "RepeatVector", "Cropping2D"},
        always_ports);
    add({"LeakyReLU", "ThresholdedReLU"}, ports_unmasked);
    add({"ReLU"}, [](C c) { return c.is("negative_slope", 0) && c.is("threshold", 0); });
    add({"ELU"}, [](C c) { return ports_unmasked(c) && c.is("alpha", 1); });
    add({"Softmax"}, [](C c) { return c.inputs == 1 && ports_unmasked(c) && c.is("axis", -1); });
    add({"Rescaling"}, [](C c) { return ports_unmasked(c) && c.is_number("scale") && c.is_number("offset"); });
    add({"LayerNormalization"}, [](C c) { return !c.is_set("rms_scaling"); });
    add({"BatchNormalization"}, [](C c) { return c.is("axis", -1); });
    add({"Add", "Multiply", "Maximum", "Minimum", "Average", "Concatenate"}, merge_ports);
    add({"Flatten"}, [](C c) { return c.rank > 2; });
    add({"ZeroPadding2D"}, [](C c) { return c.is_channels_last(); });
    add({"UpSampling2D"}, [](C c) { return c.is("interpolation", "nearest"); });
    add({"Conv1D", "Conv2D", "Conv3D", "SeparableConv2D", "MaxPooling1D", "MaxPooling2D", "MaxPooling3D",
         "AveragePooling1D", "AveragePooling2D", "AveragePooling3D", "GlobalMaxPooling1D", "GlobalMaxPooling2D",
         "GlobalAveragePooling2D"},
        window_ports);
    add({"GlobalAveragePooling1D"}, [](C c) { return ports_unmasked(c) && window_ports(c); });
    add({"DepthwiseConv2D", "Conv2DTranspose", "Conv3DTranspose"}, undilated_window_ports);
    add({"SimpleRNNCell", "GRUCell", "LSTMCell", "ConvLSTM2DCell"}, cell_ports);
    add({"SimpleRNN", "GRU", "LSTM", "ConvLSTM2D", "RNN"}, recurrence_ports);
    add({"Bidirectional"}, bidirectional_ports);
    add({"TimeDistributed"}, time_distributed_ports);
    return by_kind;
  }();
  return rules;
}

bool has_portable_activations(const LayerDef& layer) {
  static const std::set<std::string_view> known{"linear",   "relu",         "relu6",    "elu",     "selu",
                                                "gelu",     "sigmoid",      "swish",    "mish",    "tanh",
                                                "softplus", "hard_sigmoid", "softsign", "softmax", "log_softmax"};
  return std::ranges::all_of(layer.resolved, [](const auto& setting) {
    const auto* name = std::get_if<std::string>(&setting.second.value());
    return !setting.first.ends_with("activation") || (name != nullptr && known.contains(*name));
  });
}

bool is_portable_layer(const LayerDef& layer) {
  const auto rule = portability_rules().find(layer.kind);
  if (rule == portability_rules().end() || !has_portable_activations(layer)) return false;
  if (layer.resolved.contains("lora_rank")) return false;
  if (std::ranges::any_of(layer.calls, [](const LayerCall& call) { return call.mask || !call.arguments.empty(); }))
    return false;
  // A cell has no calls of its own.
  if (layer.uses.empty()) return rule->second({{}, layer});
  return std::ranges::all_of(layer.uses, [&](const LayerUse& use) { return rule->second({use, layer}); });
}

}  // namespace

bool is_portable(const LayerDef& model) {
  bool layers_port = true;
  bool has_masks = false;
  bool has_unmasked_recurrence = false;
  for_each_layer(model, [&](const LayerDef& layer) {
    layers_port = layers_port && is_portable_layer(layer);
    for (const LayerUse& use : layer.uses) {
      has_masks = has_masks || use.gives_mask;
      has_unmasked_recurrence = has_unmasked_recurrence || (layer.resolved.contains("go_backwards") && !use.takes_mask);
    }
  });
  // TensorFlow.js would give another layer's mask to a recurrent layer that has none.
  return layers_port && !(has_masks && has_unmasked_recurrence);
}

}  // namespace fragflow
