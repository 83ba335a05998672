#include <vector>

#include "fragflow/elementwise.h"
#include "runtime/formats/keras/layers/table.h"

// The layers that the networks of keras.applications define for themselves.

namespace fragflow {
namespace {

Flows lower_layer_scale(const LayerContext& l) {
  const auto scaled = [start = l.settings.number("init_values")](const Tensor& ones) { return ones * start; };
  const Shape shape{l.settings.count("projection_dim")};
  return l.input(2) * l.weight({.name = "gamma", .shape = shape, .initializer = "ones", .adjust = scaled});
}

Flows lower_stochastic_depth(const LayerContext& l) {
  const Tensor& x = l.input();
  return l.drop(x, l.settings.rate("drop_path_rate"), with_length(std::vector(x.rank(), 1), 0, -1).dims());
}

Flows lower_scaled_residual(const LayerContext& l) {
  if (l.inputs.size() != 2) throw invalid_argument("there are {} inputs, expected 2", l.inputs.size());
  return l.inputs[0].values + l.inputs[1].values * l.settings.number("scale");
}

}  // namespace

void add_application_layers(LayerTable& table) {
  table["LayerScale"] = {lower_layer_scale};
  table["StochasticDepth"] = {lower_stochastic_depth};
  table["CustomScaleLayer"] = {lower_scaled_residual};
}

}  // namespace fragflow
