#include "runtime/formats/keras/lowering/model_weights.h"

#include <algorithm>

#include "base/scoped_value.h"
#include "base/shapes.h"
#include "runtime/backend/width.h"
#include "runtime/formats/keras/topology/weight_finder.h"
#include "runtime/graph/tracer.h"

namespace fragflow {

Variable ModelWeights::make(LayerDef& layer, const WeightRequest& request) const {
  const Untraced at_once;
  if (file_ != nullptr && !request.transient) return file_->take(layer, request.name, request.shape);
  const ScopedValue exact{running_op().width, Width::full};
  return Variable{draw_initial_weight(backend_, {layer.settings, layer.resolved}, request),
                  layer.path + '/' + request.name};
}

Tensor ModelWeights::read(LayerDef& layer, const WeightRequest& request, bool frozen) {
  check_shape(request.name, request.shape);
  auto held = std::ranges::find(layer.weights, request.name, &LayerWeight::name);
  if (held == layer.weights.end()) {
    held = layer.weights.insert(held, {request.name, make(layer, request), request.role, frozen, request.transient});
  }
  const SettingsReader settings{layer.settings, layer.resolved};
  Weight weight{.name = layer.path + '/' + request.name,
                .variable = held->variable,
                .role = held->role,
                .frozen = held->frozen,
                .transient = held->transient,
                .penalty = held->role == Weight::Role::parameter ? read_regularizer(settings, request.name) : nullptr,
                .constraint = read_constraint(settings, request.name)};
  if (weight.penalty && settings.is_on(kKeras3Flag)) weight.penalizes_frozen = false;
  if (const Shape shape = weight.variable.value().shape(); shape != request.shape) {
    throw invalid_argument("weight {} has shape {}, but the input needs {}", weight.name, shape, request.shape);
  }
  Tensor& symbol = symbols_[id_of(weight.variable)];
  if (!symbol.defined()) symbol = tracer_.weight(list_.emplace_back(std::move(weight)).variable);
  return symbol;
}

}  // namespace fragflow
