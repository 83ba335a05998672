#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/cells.h"
#include "runtime/formats/keras/layers/sequences.h"
#include "runtime/formats/keras/layers/table.h"

// Layers that run another layer over a sequence.

namespace fragflow {
namespace {

Flows lower_bidirectional(const LayerContext& l) {
  const std::string mode = l.settings.choice("merge_mode", {"concat", "sum", "mul", "ave", "none"});
  if (l.inputs.size() % 2 == 0) {
    throw invalid_argument("there are {} inputs, expected a sequence and pairs of states", l.inputs.size());
  }
  const std::ptrdiff_t states = std::ssize(l.inputs) / 2;
  std::vector<Flows> sides;
  for (int side = 0; side < 2; ++side) {
    Flows inputs = l.inputs[0];
    inputs.insert(inputs.end(), l.inputs.begin() + 1 + side * states, l.inputs.begin() + 1 + (side + 1) * states);
    const LayerContext part = l.part(side, inputs);
    if (part.layer.kind != "RNN" && !cell_type_of(part.layer.kind)) {
      throw invalid_argument("the inner layer is {}, expected a recurrent one", part.layer.kind);
    }
    sides.push_back(part.run());
  }

  Flows results = sides[0][0];
  Tensor& y = results[0].values;
  Tensor backward = sides[1][0].values;
  if (backward.rank() == l.inputs[0].values.rank()) backward = reverse(backward, {1});
  if (mode == "none") {
    results.push_back({backward, sides[1][0].mask});
  } else if (mode == "concat") {
    y = concat({y, backward}, y.rank() - 1);
  } else {
    common_shape(y.shape(), backward.shape());
    y = mode == "mul" ? y * backward : mode == "sum" ? y + backward : (y + backward) * 0.5;
  }
  for (const Flows& side : sides) results.insert(results.end(), side.begin() + 1, side.end());
  return results;
}

Flows lower_time_distributed(const LayerContext& l) {
  const Tensor& x = l.input(3);
  Flow steps{fold_time_into_batch(x)};
  if (l.mask().defined() && l.mask().rank() == x.rank() - 1) steps.mask = fold_time_into_batch(l.mask());
  const Flows results = l.part(0, steps).run();
  if (results.size() != 1) throw invalid_argument("the inner layer has {} outputs, expected 1", results.size());
  const Tensor y = unfold_time_from_batch(results[0].values, x);
  if (results[0].mask.defined()) return Flow{y, unfold_time_from_batch(results[0].mask, x)};
  // If the result has one vector for each step, a step counts if any of its inner steps does.
  if (l.mask().defined() && y.rank() == 3) return Flow{y, mask_of_steps(l.mask())};
  return Flow{y, y.rank() == x.rank() ? l.mask() : Tensor{}};
}

}  // namespace

void add_wrapper_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Bidirectional"] = {lower_bidirectional, handled};
  table["TimeDistributed"] = {.lower = lower_time_distributed, .masks = handled, .takes_any_dtype = true};
}

}  // namespace fragflow
