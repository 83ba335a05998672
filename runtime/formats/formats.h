#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/formats/tfjs/weights.h"
#include "runtime/graph/model_graph.h"

// Where a format plugs into `Model`, which reads and writes the files and their weights manifest, and puts the file's
// name in front of errors. A format turns the rest of the JSON document into a `ModelGraph`, and back.
//
// A model that has an `Architecture` saves through that. Any other saves as a graph model, as it runs in inference.

namespace fragflow {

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
