#include "runtime/formats/keras/architecture.h"

#include <nlohmann/json.hpp>

#include <set>

#include "base/errors.h"
#include "runtime/formats/json_models.h"
#include "runtime/formats/keras/layer_summary.h"
#include "runtime/formats/keras/lowering/lower_model.h"
#include "runtime/formats/keras/portability.h"
#include "runtime/formats/keras/topology/keras_json.h"
#include "runtime/formats/keras/topology/topology.h"
#include "runtime/formats/keras/topology/weight_finder.h"
#include "runtime/formats/keras/unread_settings.h"

namespace fragflow {
namespace {

// Layers that TensorFlow.js lacks, or computes otherwise, are saved as a graph model, which it runs. The layers go
// along in the metadata, as `{"version": 1, "topology": ...}`, so that fragflow loads them as they were.
constexpr const char* kLayersMetadataKey = "fragflowLayers";
constexpr int kLayersMetadataVersion = 1;

const nlohmann::json* find_layers_metadata(const nlohmann::json& document) {
  const nlohmann::json* metadata = find_member(document, "userDefinedMetadata");
  return metadata != nullptr ? find_member(*metadata, kLayersMetadataKey) : nullptr;
}

/// False if a graph model cannot express it, as when inference keeps state or draws random numbers.
bool try_saving_as_graph(const ModelGraph& model, nlohmann::json& document, WeightList& weights) try {
  nlohmann::json filled = document;
  weights = save_graph_model(model, filled);
  document = std::move(filled);
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::unimplemented) throw;
  return false;
}

class LayersArchitecture final : public Architecture {
 public:
  LayersArchitecture(LayerDef model, std::map<std::string, Link, std::less<>> links)
      : model_{std::move(model)}, links_{std::move(links)} {}

  WeightList save(const ModelGraph& graph, nlohmann::json& document) const override {
    LayerDef model = prune_layers(current_layers(graph), true);
    const ModelGraph lowered = lower_layers(graph.backend, model, nullptr).model;
    WeightList weights;
    if (!is_portable(model) && try_saving_as_graph(lowered, document, weights)) {
      document["userDefinedMetadata"][kLayersMetadataKey] = {{"version", kLayersMetadataVersion},
                                                             {"topology", write_topology(model)}};
    } else {
      document["format"] = "layers-model";
      document["modelTopology"] = write_topology(model);
    }
    std::set<std::string> written;
    for (const auto& [name, value] : weights) written.insert(name);
    for_each_layer(std::as_const(model), [&](const LayerDef& layer) {
      for (const LayerWeight& weight : layer.weights) {
        const std::string name = layer.path + '/' + weight.name;
        if (!weight.transient && !written.contains(name)) weights.emplace_back(name, HostTensor::read(weight.variable));
      }
    });
    return weights;
  }

  ModelGraph cut(const ModelGraph& graph, const std::vector<std::string>& outputs) const override {
    LayerDef model = current_layers(graph);
    model.outputs.clear();
    for (const std::string& name : outputs) {
      const auto found = links_.find(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name);
      if (found == links_.end()) throw invalid_argument("the model has no layer {}", name);
      model.outputs.push_back(found->second);
    }
    return make_layers_graph(graph.backend, prune_layers(model, false));
  }

  ModelGraph join(const ModelGraph& graph, const ModelGraph& head) const override {
    LayerDef model = prune_layers(current_layers(graph), true);
    const LayerDef added = static_cast<const LayersArchitecture&>(*head.architecture).current_layers(head);
    const int first = static_cast<int>(model.parts.size());
    model.parts.insert(model.parts.end(), added.parts.begin(), added.parts.end());
    // Where names clash, those of the head change.
    for (std::size_t i = first; i < model.parts.size(); ++i) {
      for_each_layer(model.parts[i], [](LayerDef& layer) { layer.origin.depth = kMaxLayerNesting + 1; });
    }
    model.outputs = inline_calls(model, added, first, {.inputs = model.outputs});
    return make_layers_graph(graph.backend, prune_layers(model, true));
  }

  std::string describe(const ModelGraph& graph) const override { return layer_summary(current_layers(graph)); }

 private:
  /// The layers, frozen as the graph now has them.
  LayerDef current_layers(const ModelGraph& graph) const {
    std::map<std::string, bool> frozen;
    for (const Weight& weight : graph.weights) frozen[weight.name] = weight.frozen;
    LayerDef model = model_;
    for_each_layer(model, [&](LayerDef& layer) {
      for (LayerWeight& weight : layer.weights) {
        if (const auto found = frozen.find(layer.path + '/' + weight.name); found != frozen.end())
          weight.frozen = found->second;
      }
    });
    return model;
  }

  LayerDef model_;
  std::map<std::string, Link, std::less<>> links_;
};

}  // namespace

ModelGraph make_layers_graph(const Backend& backend, LayerDef model, WeightFinder* file,
                             const std::function<void(const LayerDef&)>& check) {
  if (model.name.empty()) model.name = "model";
  assign_layer_names(model);
  LoweredLayers lowered = lower_layers(backend, model, file);
  if (check) check(model);
  lowered.model.architecture = std::make_shared<LayersArchitecture>(std::move(model), std::move(lowered.links));
  return std::move(lowered.model);
}

bool has_saved_layers(const nlohmann::json& document) { return find_layers_metadata(document) != nullptr; }

ModelGraph load_layers_model(const Backend& backend, const nlohmann::json& document, WeightTable weights) {
  const nlohmann::json* saved = find_layers_metadata(document);
  if (saved != nullptr) {
    const nlohmann::json* version = find_member(*saved, "version");
    if (version == nullptr || *version != kLayersMetadataVersion) {
      throw unimplemented("{} has another version than {}", kLayersMetadataKey, kLayersMetadataVersion);
    }
  }
  LayerDef model =
      read_topology(saved != nullptr ? member_of(*saved, "topology", nlohmann::json::value_t::object)
                                     : member_of(document, "modelTopology", nlohmann::json::value_t::object));
  WeightFinder file{backend, std::move(weights)};
  ModelGraph graph = make_layers_graph(backend, std::move(model), &file, refuse_unread_settings);
  // A graph's own constants are among its weights.
  if (saved == nullptr) file.expect_all_taken();
  return graph;
}

}  // namespace fragflow
