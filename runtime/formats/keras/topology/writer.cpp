#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "runtime/formats/keras/topology/calls.h"
#include "runtime/formats/keras/topology/topology.h"

namespace fragflow {
namespace {

using nlohmann::json;

json number_to_json(double number) {
  return number == std::floor(number) && std::abs(number) <= kMaxElements ? json(static_cast<int>(number))
                                                                          : json(number);
}

json setting_to_json(std::string_view key, const LayerSetting& setting) {
  if (const auto* flag = std::get_if<bool>(&setting.value())) return *flag;
  if (const auto* number = std::get_if<double>(&setting.value())) return number_to_json(*number);
  if (const auto* text = std::get_if<std::string>(&setting.value())) {
    return key == "merge_mode" && *text == "none" ? json{} : json(*text);
  }
  const auto& numbers = std::get<std::vector<double>>(setting.value());
  const bool has_pairs = (key == "padding" || key == "cropping") && numbers.size() > 2;
  json list = json::array();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (has_pairs && i % 2 == 0) list.push_back(json::array());
    (has_pairs ? list.back() : list)
        .push_back(key.ends_with("shape") && numbers[i] < 0 ? json{} : number_to_json(numbers[i]));
  }
  return list;
}

/// A file has one flag for all of a layer's weights.
bool is_saved_as_trainable(const LayerDef& layer) {
  bool has_weights = false;
  bool trains = false;
  for_each_layer(layer, [&](const LayerDef& part) {
    for (const LayerWeight& weight : part.weights) {
      if (weight.role != Weight::Role::parameter && &weight != &part.weights[0]) continue;
      has_weights = true;
      trains = trains || !weight.frozen;
    }
  });
  return trains || !has_weights;
}

json layer_to_json(const LayerDef& layer);

void write_model_config(const LayerDef& model, json& config) {
  json layers = json::array();
  for (const LayerDef& part : model.parts) {
    layers.push_back(layer_to_json(part));
    layers.back()["name"] = part.name;
    layers.back()["inbound_nodes"] = json::array();
  }
  std::vector<int> call_numbers;
  std::vector<int> counts(model.parts.size());
  const auto file_link = [&](const Link& link) {
    return FileLink{model.parts[model.calls[link.call].layer].name, call_numbers[link.call], link.output};
  };
  for (const LayerCall& call : model.calls) {
    call_numbers.push_back(counts[call.layer]++);
    if (model.parts[call.layer].kind == "InputLayer") continue;
    FileCall written{.training = call.training, .arguments = call.arguments};
    for (const Link& link : call.inputs) written.inputs.push_back(file_link(link));
    if (call.mask) written.mask = file_link(*call.mask);
    layers[call.layer]["inbound_nodes"].push_back(write_call(written));
  }
  config["layers"] = std::move(layers);
  for (const int input : model.inputs) config["input_layers"].push_back(write_link(file_link({input})));
  for (const Link& output : model.outputs) config["output_layers"].push_back(write_link(file_link(output)));
}

json layer_to_json(const LayerDef& layer) {
  json config = json::object();
  const auto has_arguments = [&](const std::string& key) {
    const auto next = layer.resolved.upper_bound(key);
    return next != layer.resolved.end() && next->first.starts_with(key + '.');
  };
  for (const auto& [key, setting] : layer.resolved) {
    const std::string object = key.substr(0, key.find('.'));
    if (object.ends_with("_initializer")) continue;
    if (object != key) {
      config[object]["config"][key.substr(object.size() + 1)] = setting_to_json(key, setting);
    } else if (key.ends_with("_regularizer") || key.ends_with("_constraint") || has_arguments(key)) {
      config[key] = {{"class_name", setting_to_json(key, setting)}, {"config", json::object()}};
    } else {
      config[key] = setting_to_json(key, setting);
    }
  }
  config["name"] = layer.name;
  if (layer.kind != "InputLayer") config["trainable"] = is_saved_as_trainable(layer);
  if (layer.kind == "Model") {
    write_model_config(layer, config);
  } else if (layer.kind == "RNN") {
    json cells = json::array();
    for (const LayerDef& cell : layer.parts) cells.push_back(layer_to_json(cell));
    config["cell"] = {{"class_name", "StackedRNNCells"}, {"config", {{"cells", std::move(cells)}}}};
  } else {
    for (std::size_t i = 0; i < layer.parts.size(); ++i) {
      config[i == 0 ? "layer" : "backward_layer"] = layer_to_json(layer.parts[i]);
    }
  }
  return {{"class_name", layer.kind}, {"config", std::move(config)}};
}

}  // namespace

json write_topology(const LayerDef& model) { return layer_to_json(model); }

}  // namespace fragflow
