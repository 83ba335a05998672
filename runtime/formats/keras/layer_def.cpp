#include "runtime/formats/keras/layer_def.h"

#include <algorithm>
#include <set>

#include "base/errors.h"

namespace fragflow {
namespace {

void assign_layer_paths(LayerDef& layer, const std::string& path) {
  layer.path = path;
  for (std::size_t i = 0; i < layer.parts.size(); ++i) {
    LayerDef& part = layer.parts[i];
    if (part.name.empty()) part.name = keras_snake_case(part.kind);
    if (layer.kind == "Model") {
      assign_layer_paths(part, part.name);
    } else if (layer.kind == "Bidirectional") {
      assign_layer_paths(part, fmt::format("{}/{}_{}", path, i == 0 ? "forward" : "backward", part.name));
    } else {
      assign_layer_paths(part, layer.kind == "RNN" ? fmt::format("{}/RNNCell_{}", path, i) : path);
    }
  }
}

}  // namespace

int add_layer(LayerDef& model, LayerDef layer) {
  model.parts.push_back(std::move(layer));
  return static_cast<int>(model.parts.size()) - 1;
}

void check_call_count(std::int64_t calls) {
  if (calls > kMaxLayerCalls) {
    throw resource_exhausted("the model calls layers more often than the limit of {} times", kMaxLayerCalls);
  }
}

int add_call(LayerDef& model, LayerCall call) {
  check_call_count(std::ssize(model.calls) + 1);
  model.calls.push_back(std::move(call));
  return static_cast<int>(model.calls.size()) - 1;
}

std::vector<Link> inline_calls(LayerDef& model, const LayerDef& inner, int first_layer, const LayerCall& outer) {
  if (outer.inputs.size() != inner.inputs.size()) {
    throw invalid_argument("model {} gets {} inputs, expected {}", inner.name, outer.inputs.size(),
                           inner.inputs.size());
  }
  std::vector<std::optional<Link>> moved(inner.calls.size());
  for (std::size_t i = 0; i < inner.inputs.size(); ++i) moved[inner.inputs[i]] = outer.inputs[i];
  const auto move_link = [&](Link& link) { link = {moved[link.call]->call, moved[link.call]->output + link.output}; };
  for (std::size_t i = 0; i < inner.calls.size(); ++i) {
    if (moved[i]) continue;
    LayerCall call = inner.calls[i];
    call.layer += first_layer;
    for (Link& link : call.inputs) move_link(link);
    if (call.mask) move_link(*call.mask);
    if (!call.training) call.training = outer.training;
    moved[i] = Link{add_call(model, std::move(call))};
  }
  std::vector<Link> outputs = inner.outputs;
  for (Link& link : outputs) move_link(link);
  return outputs;
}

std::string describe_layer(const LayerDef& layer) { return fmt::format("layer {:.200} ({})", layer.name, layer.kind); }

bool has_flag(const LayerDef& layer, std::string_view key) {
  const auto found = layer.settings.find(key);
  return found != layer.settings.end() && found->second == LayerSetting(true);
}

bool takes_masks_away(const LayerDef& layer) {
  return layer.kind == "MultiHeadAttention" && has_flag(layer, kKeras3Flag);
}

void reverse_direction(LayerDef& layer) {
  layer.settings.insert_or_assign("go_backwards", !has_flag(layer, "go_backwards"));
}

void complete_bidirectional(LayerDef& wrapper) {
  if (wrapper.parts.size() == 1) reverse_direction(wrapper.parts.emplace_back(LayerDef{wrapper.parts[0]}));
  for (LayerDef& part : wrapper.parts) {
    part.settings.insert_or_assign("zero_output_for_mask", has_flag(part, "return_sequences"));
  }
}

void assign_layer_names(LayerDef& model) {
  std::vector<LayerDef*> layers;
  for_each_layer(model, [&](LayerDef& layer) {
    if (layer.kind != "Model") return;
    for (LayerDef& part : layer.parts) layers.push_back(&part);
  });
  // Of layers with one name, the outermost keeps it.
  std::stable_sort(layers.begin(), layers.end(), [](auto* a, auto* b) { return a->origin.depth < b->origin.depth; });
  std::set<std::string> taken{""};
  std::erase_if(layers, [&](const LayerDef* layer) { return taken.insert(layer->name).second; });
  std::map<std::string, int> counts;
  for (LayerDef* layer : layers) {
    const std::string stem = layer->name.empty() ? keras_snake_case(layer->kind) : layer->name;
    layer->name = stem;
    while (!taken.insert(layer->name).second) layer->name = fmt::format("{}_{}", stem, ++counts[stem]);
  }
  assign_layer_paths(model, model.name);
}

void for_each_layer(LayerDef& layer, const std::function<void(LayerDef&)>& visit) {
  visit(layer);
  for (LayerDef& part : layer.parts) for_each_layer(part, visit);
}

void for_each_layer(const LayerDef& layer, const std::function<void(const LayerDef&)>& visit) {
  visit(layer);
  for (const LayerDef& part : layer.parts) for_each_layer(part, visit);
}

LayerDef prune_layers(const LayerDef& model, bool keep_inputs) {
  std::vector<bool> needed(model.calls.size());
  for (const Link& link : model.outputs) needed[link.call] = true;
  for (const int input : model.inputs) needed[input] = needed[input] || keep_inputs;
  for (std::size_t i = model.calls.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (const Link& link : model.calls[i].inputs) needed[link.call] = true;
    if (model.calls[i].mask) needed[model.calls[i].mask->call] = true;
  }

  LayerDef pruned{.kind = model.kind, .name = model.name, .path = model.path};
  std::vector<int> layer_at(model.parts.size(), -1);
  std::vector<int> call_at(model.calls.size(), -1);
  for (std::size_t i = 0; i < model.calls.size(); ++i) {
    if (!needed[i]) continue;
    LayerCall call = model.calls[i];
    if (layer_at[call.layer] < 0) layer_at[call.layer] = add_layer(pruned, model.parts[call.layer]);
    call.layer = layer_at[call.layer];
    for (Link& link : call.inputs) link.call = call_at[link.call];
    if (call.mask) call.mask->call = call_at[call.mask->call];
    call_at[i] = add_call(pruned, std::move(call));
  }
  for (const int input : model.inputs) {
    if (needed[input]) pruned.inputs.push_back(call_at[input]);
  }
  for (const Link& link : model.outputs) pruned.outputs.push_back({call_at[link.call], link.output});
  return pruned;
}

std::string keras_snake_case(std::string_view kind) {
  const auto is_lower = [&](std::size_t i) { return i < kind.size() && kind[i] >= 'a' && kind[i] <= 'z'; };
  std::string name;
  for (std::size_t i = 0; i < kind.size(); ++i) {
    const bool is_upper = kind[i] >= 'A' && kind[i] <= 'Z';
    if (is_upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) name += '_';
    name += is_upper ? static_cast<char>(kind[i] - 'A' + 'a') : kind[i];
  }
  return name;
}

}  // namespace fragflow
