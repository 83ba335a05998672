#pragma once

#include "runtime/formats/keras/layer_def.h"

namespace fragflow {

class WeightFinder;

/// Names a model's layers and lowers it, to a graph that has it as its architecture. Weights that the model lacks come
/// from `file`, or with none from their initializers. `check` sees the model once it is lowered.
ModelGraph make_layers_graph(const Backend& backend, LayerDef model, WeightFinder* file = nullptr,
                             const std::function<void(const LayerDef&)>& check = {});

}  // namespace fragflow
