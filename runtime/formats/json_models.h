#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/formats/tfjs/weights.h"
#include "runtime/graph/model_graph.h"

// TensorFlow.js's two formats, each of which turns a JSON document into a `ModelGraph`, and back. `Model` reads and
// writes the files, and puts the file's name in front of errors.
//
// A model that has an `Architecture` saves through that. Any other saves as a graph model, as it runs in inference.

namespace fragflow {

/// Either format.
ModelGraph load_tfjs_model(const Backend& backend, const nlohmann::json& document, const ShardSource& shards);
WeightList save_tfjs_model(const ModelGraph& model, nlohmann::json& document);

/// For a document whose `modelTopology` has a `node` list.
ModelGraph load_graph_model(const Backend& backend, const nlohmann::json& document, WeightTable weights);
/// Fills in the document but for its `weightsManifest`, and gives the weights to write. It throws `unimplemented` for a
/// node that a graph model cannot express.
WeightList save_graph_model(const ModelGraph& model, nlohmann::json& document);

/// Whether a graph model was saved from layers, and holds them. It is then loaded as those.
bool has_saved_layers(const nlohmann::json& document);
/// For any other document with a `modelTopology`.
ModelGraph load_layers_model(const Backend& backend, const nlohmann::json& document, WeightTable weights);

/// The error for a document whose JSON does not have the structure of a model.
Error malformed_model(const std::exception& cause);

}  // namespace fragflow
