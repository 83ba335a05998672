#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/formats/keras/layer_def.h"
#include "runtime/formats/keras/lowering/weight_rules.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {

class Tracer;
class WeightFinder;

/// The weights of a model that is being traced.
class ModelWeights {
 public:
  /// Weights that a layer lacks come from `file`, or with none from their initializers.
  ModelWeights(Backend backend, Tracer& tracer, WeightFinder* file)
      : backend_{std::move(backend)}, tracer_{tracer}, file_{file} {}

  /// The symbol of a layer's weight, which the layer is given if it lacks it.
  Tensor read(LayerDef& layer, const WeightRequest& request, bool frozen);
  /// Each variable that was read, once.
  const std::vector<Weight>& list() const { return list_; }

 private:
  Variable make(LayerDef& layer, const WeightRequest& request) const;

  Backend backend_;
  Tracer& tracer_;
  WeightFinder* file_;
  std::vector<Weight> list_;
  std::map<VariableId, Tensor> symbols_;
};

}  // namespace fragflow
