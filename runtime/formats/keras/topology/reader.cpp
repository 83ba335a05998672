#include "runtime/formats/keras/topology/topology.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/formats/keras/topology/keras_json.h"
#include "runtime/formats/keras/topology/model_assembly.h"

namespace fragflow {
namespace {

using nlohmann::json;

bool is_model_kind(std::string_view kind) { return kind == "Sequential" || kind == "Functional" || kind == "Model"; }

/// The class that stands for one that Keras knows by several names. A Pipeline only runs its layers in turn.
std::string plain_class_name(const json& entry) {
  const std::string name = class_of(entry);
  if (name == "GroupQueryAttention") return "GroupedQueryAttention";
  if (name == "Custom>CustomScaleLayer") return "CustomScaleLayer";
  return name == "Pipeline" ? "Sequential" : name;
}

class TopologyReader {
 public:
  explicit TopologyReader(const std::string& version)
      : is_keras2_{version.starts_with("2.")},
        is_keras3_{version.starts_with("3.")},
        is_tfjs_{version.starts_with("tfjs")} {}

  /// `origin` has the hints and the position of the layer, and its wrapper's anchor if it has one.
  LayerDef read_layer(const json& entry, LayerOrigin origin, int nesting, bool frozen) {
    if (nesting > kMaxLayerNesting) {
      throw resource_exhausted("models and wrappers are nested deeper than the limit of {} levels", kMaxLayerNesting);
    }
    for (const std::string& hint : origin.hints) repeats_.spend(hint.size());
    const std::string kind = plain_class_name(entry);
    const json* list = find_member(entry, "config");
    const bool is_bare_list = kind == "Sequential" && list != nullptr && list->is_array();
    const json& config = is_bare_list ? *list : member_of(entry, "config", json::value_t::object);
    const json& named = find_member(entry, "name") != nullptr ? entry : config;
    const std::string name = find_member(named, "name") != nullptr ? text_member(named, "name") : "";
    const json* trainable = find_member(config, "trainable");
    // In Keras 3 a layer may be unfrozen within a frozen model, unless that is the outermost.
    const bool is_own_flag = is_keras3_ && trainable != nullptr && !is_all_frozen_;
    frozen = (frozen && !is_own_flag) || (trainable != nullptr && *trainable == false);
    if (nesting == 0) is_all_frozen_ = frozen;
    if (is_operation(entry, kind, config))
      return {.kind = "Operation", .name = name, .settings = {{"function", kind}}, .origin = origin};
    if (origin.anchor.empty()) origin.anchor = name;
    origin.hints.push_back(name);
    try {
      if (!is_model_kind(kind))
        return read_plain_layer({.kind = kind, .name = name, .origin = origin}, config, nesting, frozen);
      // Keras puts the name of a Sequential before those of its layers' weights, and seldom that of another model.
      if (kind != "Sequential") origin.hints = {name};
      const json& layers = is_bare_list ? config : member_of(config, "layers", json::value_t::array);
      std::vector<LayerDef> parts = read_layers(layers, origin, nesting, frozen);
      LayerDef model = kind == "Sequential" ? assemble_sequential(name, std::move(parts), config)
                                            : assemble_functional(name, std::move(parts), config, is_keras3_, repeats_);
      model.origin = origin;
      return model;
    } catch (const Error& error) {
      if (nesting == 0 || error.code() == ErrorCode::resource_exhausted) throw;
      throw within(fmt::format("layer {:.200}", name), error);
    }
  }

 private:
  /// An operation of Keras 3 may have the name of a layer's class, but has neither a layer's flag nor its policy.
  bool is_operation(const json& entry, const std::string& kind, const json& config) const {
    if (!is_keras3_ || !entry.contains("inbound_nodes") || config.contains("trainable")) return false;
    if (const json* module = find_member(entry, "module"); module != nullptr && *module == "keras.layers") return false;
    return operation_table().contains(kind) && !(config.contains("dtype") && config.at("dtype").is_object());
  }

  /// A .keras file names the layers of a list by their class and their number among those of that class.
  static std::string next_position(const std::string& list, const json& entry, std::map<std::string, int>& counts) {
    const std::string kind = text_member(entry, "class_name");
    const std::string name = keras_snake_case(kind == "Pipeline" ? kind : plain_class_name(entry));
    const int number = counts[name]++;
    return number == 0 ? list + name : fmt::format("{}{}_{}", list, name, number);
  }

  std::vector<LayerDef> read_layers(const json& layers, const LayerOrigin& model, int nesting, bool frozen) {
    std::vector<LayerDef> parts;
    std::map<std::string, int> counts;
    for (const json& entry : layers) {
      const std::string position = next_position(nesting == 0 ? "layers/" : model.position + "/layers/", entry, counts);
      parts.push_back(read_layer(entry, {"", model.hints, position, nesting}, nesting + 1, frozen));
    }
    return parts;
  }

  LayerDef read_plain_layer(LayerDef layer, const json& config, int nesting, bool frozen) {
    for (const auto& [key, value] : config.items()) {
      // TensorFlow.js also takes its own spelling, so files that were mended for it may have that.
      const std::string plain = keras_snake_case(key);
      if (plain == "constants" && layer.kind == "TensorFlowOpLayer") continue;
      read_setting(layer.settings, plain == "batch_shape" ? "batch_input_shape" : plain, value);
    }
    for (const char* key : {"input_shape", "inputShape"}) {
      if (const json* shape = find_member(config, key))
        read_setting(layer.settings, "batch_input_shape", json::array({nullptr, *shape}));
    }
    const auto is_null = [&](std::string_view key) {
      return config.contains(key) && find_member(config, key) == nullptr;
    };
    if (frozen) layer.settings.insert_or_assign("trainable", false);
    if (is_null("merge_mode")) layer.settings.emplace("merge_mode", "none");
    if (is_null("axis") && layer.kind == "Normalization") layer.settings.emplace("axis", std::vector<int>{});
    if (is_keras2_ && layer.kind == "BatchNormalization") layer.settings.emplace("fused", true);
    if (is_keras3_) layer.settings.emplace(kKeras3Flag, true);
    for (auto& [key, value] : layer.settings) {
      if (is_keras3_ && key.ends_with("activation") && value == LayerSetting("hard_sigmoid"))
        value = "hard_sigmoid_keras3";
    }
    read_parts(layer, config, nesting);
    if (config.contains("return_sequences")) layer.origin.position += "/cell";
    return layer;
  }

  void read_parts(LayerDef& layer, const json& config, int nesting) {
    const auto add_part = [&](const json& entry, const std::string& position, bool is_twin) -> LayerDef& {
      LayerOrigin origin = layer.origin;
      origin.position += position;
      origin.is_twin = origin.is_twin || is_twin;
      return layer.parts.emplace_back(read_layer(entry, origin, nesting + 1, false));
    };
    const auto object = [&](std::string_view key) -> const json& {
      return member_of(config, key, json::value_t::object);
    };
    if (layer.kind == "TimeDistributed") {
      add_part(object("layer"), "/layer", false);
    } else if (layer.kind == "Bidirectional") {
      // The wrapped layer may be read twice, which would double the model at each level of nesting.
      for_each_layer(add_part(object("layer"), "/forward_layer", true), [](const LayerDef& part) {
        if (part.kind == "Bidirectional")
          throw invalid_argument("it wraps another Bidirectional, expected a recurrent layer");
      });
      const bool has_backward = find_member(config, "backward_layer") != nullptr;
      LayerDef& backward = add_part(object(has_backward ? "backward_layer" : "layer"), "/backward_layer", true);
      if (!has_backward) reverse_direction(backward);
      name_directions(layer.parts[0], backward);
      complete_bidirectional(layer);
    } else if (layer.kind == "RNN" && text_member(object("cell"), "class_name") != "StackedRNNCells") {
      add_part(object("cell"), "/cell", false);
    } else if (layer.kind == "RNN") {
      const json& stack = member_of(object("cell"), "config", json::value_t::object);
      std::map<std::string, int> counts;
      for (const json& cell : member_of(stack, "cells", json::value_t::array)) {
        const std::string hint = fmt::format("RNNCell_{}", layer.parts.size());
        add_part(cell, next_position("/cell/cells/", cell, counts), true).origin.hints.push_back(hint);
      }
      if (is_tfjs_) layer.settings.emplace("reverse_state_order", true);
    }
  }

  /// Both directions get the name that the wrapped layer had, and the hints that tell their weights apart.
  static void name_directions(LayerDef& forward, LayerDef& backward) {
    const auto hint = [](LayerDef& side, const std::string& prefix) {
      if (side.name.starts_with(prefix)) side.name.erase(0, prefix.size());
      for_each_layer(side, [&](LayerDef& part) { part.origin.hints.push_back(prefix + side.name); });
    };
    hint(forward, "forward_");
    if (backward.name == "forward_" + forward.name) {
      for_each_layer(backward, [&](LayerDef& part) { std::erase(part.origin.hints, backward.name); });
      backward.name = forward.name;
    }
    hint(backward, "backward_");
    backward.name = forward.name;
  }

  bool is_keras2_;
  bool is_keras3_;
  bool is_tfjs_;
  bool is_all_frozen_ = false;
  RepeatBudget repeats_;
};

}  // namespace

LayerDef read_topology(const json& topology) {
  const json* wrapped = find_member(topology, "model_config");
  const json& entry = wrapped != nullptr ? *wrapped : topology;
  const std::string kind = class_of(entry);
  if (!is_model_kind(kind))
    throw unimplemented("the model is of class {:.80}, expected Sequential or Functional", kind);
  const bool has_version = find_member(topology, "keras_version") != nullptr;
  return TopologyReader{has_version ? text_member(topology, "keras_version") : ""}.read_layer(entry, {}, 0, false);
}

}  // namespace fragflow
