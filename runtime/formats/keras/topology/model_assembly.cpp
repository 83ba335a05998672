#include "runtime/formats/keras/topology/model_assembly.h"

#include <algorithm>

#include "base/errors.h"
#include "runtime/files/json.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/formats/keras/topology/calls.h"
#include "runtime/formats/keras/topology/keras_json.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// Puts a model together, and inlines the models within it.
class ModelAssembly {
 public:
  explicit ModelAssembly(std::string name) : model{.kind = "Model", .name = std::move(name)} {}

  /// A layer or a nested model that has been added.
  struct Member {
    int index;
    /// A nested model's calls. Its layers follow the one at `index`, which passes its outputs on under its name.
    std::optional<LayerDef> nested{};
  };

  Member add(LayerDef layer) {
    if (layer.kind != "Model") return {add_layer(model, std::move(layer))};
    const int index = add_layer(model, {.kind = "Activation", .name = layer.name, .origin = layer.origin});
    for (LayerDef& part : layer.parts) add_layer(model, std::move(part));
    return {index, std::move(layer)};
  }

  /// Gives the link to a layer's first result, or those to all of a nested model's.
  std::vector<Link> call(const Member& member, LayerCall call) {
    call.layer = member.index;
    if (!member.nested) return {{add_call(model, std::move(call))}};
    if (!call.arguments.empty()) throw unimplemented("model {} is called with more than tensors", member.nested->name);
    if (call.mask && !call.inputs.empty()) {
      const int masking = add_layer(model, {.kind = "Activation"});
      call.inputs[0] = {add_call(model, {masking, {call.inputs[0]}, call.mask})};
    }
    std::vector<Link> outputs = inline_calls(model, *member.nested, member.index + 1, call);
    for (Link& output : outputs) output = {add_call(model, {member.index, {output}})};
    return outputs;
  }

  LayerDef model;
};

/// Without an InputLayer, the first layer has the input's shape, or else the model has the one that it was built for.
LayerDef implied_input(const LayerDef& first, const json& config) {
  if (first.kind == "Model" && !first.inputs.empty()) return first.parts[first.calls[first.inputs[0]].layer];
  LayerDef input{.kind = "InputLayer", .name = first.name + "_input", .origin = first.origin};
  for (const char* key : {"batch_input_shape", "dtype"}) {
    if (const auto found = first.settings.find(key); found != first.settings.end()) input.settings.insert(*found);
  }
  if (const json* shape = find_member(config, "build_input_shape"))
    read_setting(input.settings, "batch_input_shape", *shape);
  return input;
}

/// The arguments that an operation has in its config, or nothing for a layer.
std::optional<json> operation_keywords(const LayerDef& layer, const json& listed) {
  const auto row = layer_table().find(layer.kind);
  if (row == layer_table().end() || !row->second.is_operation) return {};
  json config = listed.at("config");
  if (listed.at("class_name") != layer.kind) {
    config.erase("name");
    return config;
  }
  return config.contains("constants") ? member_of(config, "constants", json::value_t::object) : json::object();
}

/// Follows a Functional model's links back from its outputs, and adds each call after those that feed it.
class FunctionalAssembly {
 public:
  FunctionalAssembly(const std::string& name, std::vector<LayerDef> parts, const json& config, bool is_keras3,
                     RepeatBudget& repeats)
      : assembly_{name}, is_keras3_{is_keras3}, repeats_{repeats} {
    const json& listed = config.at("layers");
    for (std::size_t i = 0; i < parts.size(); ++i) add_entry(std::move(parts[i]), listed[i]);
    inputs_ = links_in(find_member(config, "input_layers"));
    outputs_ = links_in(find_member(config, "output_layers"));
    if (inputs_.empty() || outputs_.empty()) throw invalid_argument("the model lacks input_layers or output_layers");
    for (auto& [layer, entry] : entries_) {
      for (Use& use : entry.uses) {
        for (const FileLink& link : use.call.inputs) note_link(link);
      }
    }
    for (FileLink& link : outputs_) {
      if (is_keras3 && entry_of(link).is_functional) link.call = std::max(link.call - 1, 0);
      note_link(link);
    }
  }

  LayerDef finish() {
    for (const FileLink& link : inputs_) {
      if (!entry_of(link).is_input) throw invalid_argument("the input {} is no InputLayer", link.layer);
      if (!use_of(link).results.empty()) throw invalid_argument("the input {} is listed twice", link.layer);
      assembly_.model.inputs.push_back(resolve(link).call);
    }
    for (const FileLink& link : outputs_) assembly_.model.outputs.push_back(resolve(link));
    return std::move(assembly_.model);
  }

 private:
  struct Use {
    FileCall call{};
    std::vector<Link> results{};
    bool is_open = false;
  };

  struct Entry {
    /// A layer that no output depends on stays here.
    LayerDef layer{};
    bool is_input = false;
    bool is_functional = false;
    /// Before Keras 3, the links within a nested model were its call number 0.
    int first_call = 0;
    std::vector<Use> uses{};
    std::optional<ModelAssembly::Member> member{};
  };

  void add_entry(LayerDef layer, const json& listed) {
    const std::string name = layer.name;
    Entry entry{.is_input = layer.kind == "InputLayer",
                .is_functional = listed.at("class_name") == "Functional",
                .first_call = layer.kind == "Model" && !is_keras3_ ? 1 : 0};
    entry.layer = std::move(layer);
    if (entry.is_input) {
      entry.uses.emplace_back();
    } else {
      const std::optional<json> keywords = operation_keywords(entry.layer, listed);
      for (const json& node : member_of(listed, "inbound_nodes", json::value_t::array)) {
        entry.uses.push_back({read_call(node, keywords ? &*keywords : nullptr)});
        if (!keywords || entry.uses.size() == 1) continue;
        repeats_.spend(dump_json(*keywords).size());
        repeats_.spend(entry.uses.back().call.arguments);
      }
    }
    if (!entries_.emplace(name, std::move(entry)).second) throw invalid_argument("two layers are named {}", name);
  }

  /// A Sequential that was built at its first call has no links of its own.
  void note_link(const FileLink& link) {
    if (link.call == 0) entry_of(link).first_call = 0;
  }

  Entry& entry_of(const FileLink& link) {
    const auto found = entries_.find(link.layer);
    if (found == entries_.end()) throw invalid_argument("a link names {:.200}, which is no layer", link.layer);
    return found->second;
  }

  Use& use_of(const FileLink& link) {
    Entry& entry = entry_of(link);
    const int index = link.call - entry.first_call;
    if (index >= 0 && index < std::ssize(entry.uses)) return entry.uses[index];
    throw invalid_argument("a link names call {} of layer {}, which has {}", link.call, link.layer, entry.uses.size());
  }

  /// The link to a call that has been added.
  Link result_of(const FileLink& link) {
    const std::vector<Link>& results = use_of(link).results;
    if (!entry_of(link).member->nested) return {results[0].call, link.output};
    if (link.output < std::ssize(results)) return results[link.output];
    throw invalid_argument("layer {} has no output {}, only {}", link.layer, link.output, results.size());
  }

  Link resolve(const FileLink& wanted) {
    for (std::vector<const FileLink*> stack{&wanted}; !stack.empty();) {
      Entry& entry = entry_of(*stack.back());
      Use& use = use_of(*stack.back());
      if (!use.results.empty()) {
        stack.pop_back();
      } else if (!use.is_open) {
        use.is_open = true;
        const auto push = [&](const FileLink& link) {
          if (!use_of(link).results.empty()) return;
          if (use_of(link).is_open) throw invalid_argument("layer {} is part of a cycle", link.layer);
          stack.push_back(&link);
        };
        if (use.call.mask) push(*use.call.mask);
        std::for_each(use.call.inputs.rbegin(), use.call.inputs.rend(), push);
      } else {
        LayerCall call{.training = use.call.training, .arguments = use.call.arguments};
        for (const FileLink& link : use.call.inputs) call.inputs.push_back(result_of(link));
        if (use.call.mask) call.mask = result_of(*use.call.mask);
        if (entry.member && entry.member->nested) repeats_.spend(entry.member->nested->calls);
        if (!entry.member) entry.member = assembly_.add(std::move(entry.layer));
        use.results = assembly_.call(*entry.member, std::move(call));
      }
    }
    return result_of(wanted);
  }

  ModelAssembly assembly_;
  bool is_keras3_;
  RepeatBudget& repeats_;
  std::map<std::string, Entry> entries_;
  std::vector<FileLink> inputs_;
  std::vector<FileLink> outputs_;
};

}  // namespace

LayerDef assemble_sequential(const std::string& name, std::vector<LayerDef> parts, const json& config) {
  if (parts.empty()) throw invalid_argument("the model has no layers");
  if (parts[0].kind != "InputLayer") parts.insert(parts.begin(), implied_input(parts[0], config));
  ModelAssembly assembly{name};
  std::vector<Link> links;
  for (LayerDef& part : parts) links = assembly.call(assembly.add(std::move(part)), {.inputs = links});
  assembly.model.inputs = {0};
  assembly.model.outputs = links;
  return std::move(assembly.model);
}

LayerDef assemble_functional(const std::string& name, std::vector<LayerDef> parts, const json& config, bool is_keras3,
                             RepeatBudget& repeats) {
  LayerDef model = FunctionalAssembly{name, std::move(parts), config, is_keras3, repeats}.finish();
  if (is_keras3) drop_implied_masks(model);
  return model;
}

}  // namespace fragflow
