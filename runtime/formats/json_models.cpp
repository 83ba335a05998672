#include "runtime/formats/json_models.h"

#include <nlohmann/json.hpp>

namespace fragflow {

ModelGraph load_tfjs_model(const Backend& backend, const nlohmann::json& document, const ShardSource& shards) {
  if (!document.contains("modelTopology")) throw invalid_argument("is no TensorFlow.js model: it has no modelTopology");
  const auto manifest = document.find("weightsManifest");
  WeightTable weights =
      manifest == document.end() || manifest->is_null() ? WeightTable{} : read_weights(*manifest, shards);
  const bool is_graph = document["modelTopology"].contains("node") && !has_saved_layers(document);
  const auto load = is_graph ? load_graph_model : load_layers_model;
  const Backend::Scope scope{backend};
  return load(backend, document, std::move(weights));
}

WeightList save_tfjs_model(const ModelGraph& model, nlohmann::json& document) {
  return model.architecture ? model.architecture->save(model, document) : save_graph_model(model, document);
}

Error malformed_model(const std::exception& cause) {
  const std::string_view message = cause.what();  // It starts with the parser's own code, in brackets.
  return invalid_argument("the JSON does not have the structure of a model: {}", message.substr(message.find(' ') + 1));
}

}  // namespace fragflow
