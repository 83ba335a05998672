#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "runtime/models/graph.h"
#include "runtime/models/weights.h"

// Where a format plugs into `Model`. `Model` reads and writes the files and their weights manifest, and puts the file's
// name in front of errors; a format turns the rest of the JSON document into a `Graph`, and back.
//
// A graph that has an `Architecture` is a layers model, and `Model` leaves cutting, joining and saving to that. Any
// other saves as a graph model, from its nodes as they run in inference. That covers a graph model with a head of
// layers, as long as those layers were lowered to ops rather than calls.

namespace fragflow {

/// For a document whose `modelTopology` has a `node` list.
Graph load_graph_model(const Backend& backend, const nlohmann::json& document, WeightTable weights);
/// Fills in the document but for its `weightsManifest`, and gives the weights to write.
WeightList save_graph_model(const Graph& graph, nlohmann::json& document);

/// Whether a graph model was saved from layers, and holds them. It is then loaded as those.
bool has_saved_layers(const nlohmann::json& document);
/// For any other document with a `modelTopology`.
Graph load_layers_model(const Backend& backend, const nlohmann::json& document, WeightTable weights);

/// The error for a document whose JSON does not have the structure of a model.
Error malformed_model(const std::exception& cause);

/// The layers behind a graph. Each method gets that graph, which has the variables and says which are frozen.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// As `save_graph_model`.
  virtual WeightList save(const Graph& graph, nlohmann::json& document) const = 0;
  /// `Model::cut`. The result shares the variables.
  virtual Graph cut(const Graph& graph, const std::vector<std::string>& outputs) const = 0;
  /// `Model::then`, for a head that has an architecture too, and as many inputs as the graph has outputs.
  virtual Graph join(const Graph& graph, const Graph& head) const = 0;
  /// The table of layers, which `Model::summary` puts between the inputs and outputs and the parameter counts.
  virtual std::string describe(const Graph& graph) const = 0;
};

}  // namespace fragflow
