#pragma once

#include <map>
#include <string>

#include "runtime/formats/keras/lowering/layer_context.h"

// Traces a model's layers, in the order of its calls, into a graph.

namespace fragflow {

struct LoweredLayers {
  ModelGraph model;
  /// The results of the model's layers, by the names that the graph has for them.
  std::map<std::string, Link, std::less<>> links;
};

/// Lowers a model whose names are assigned. Weights that it lacks come from `file`, or with none from initializers.
LoweredLayers lower_layers(const Backend& backend, LayerDef& model, WeightFinder* file);

/// The function of a model that a wrapper calls as a layer.
Flows lower_inner_model(const LayerContext& model);

}  // namespace fragflow
