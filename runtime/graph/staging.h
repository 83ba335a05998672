#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/graph/graph_ops.h"

// What traced code can ask for beyond ops: things that a later stage decides. Without a `Tracer` at work, an
// effect and a scan run at once, and the others are errors.

namespace fragflow {

/// `inference`, or in training mode `training`, unless the weight `gate` is frozen. Their types must match.
Tensor in_training(const Tensor& inference, const Tensor& training, std::optional<Variable> gate = {});

/// `x`. Each run that computes it also calls `effect` on the operands' values.
Tensor with_effect(const Tensor& x, const Tensors& operands, Effect effect);

/// `x`. In training mode, a run adds `penalty(x)` for each example to its penalties.
Tensor with_penalty(const Tensor& x, std::function<Tensor(const Tensor&)> penalty);
/// Whether a node is the effect that does so. It uses only public ops.
bool is_penalty(const Node& node);
/// Makes a graph add those in inference too, as one that evaluates a loss must. It needs no `Tracer`.
void keep_penalties_in_inference(Graph& graph);

/// Leaves a function to be traced when all lengths are known. Its results will have these types. It may use no symbol
/// but its inputs.
Tensors once_shapes_are_known(Composite function, const Tensors& inputs, const TensorTypes& results);

struct ScanValues {
  Tensors states;
  /// Of one step, or of all along a first axis.
  Tensors outputs{};
};

/// Runs `step` along the first axis of the sequences, which is equally long in all. It may use any symbol.
ScanValues scan(const Tensors& sequences, const Tensors& states,
                const std::function<ScanValues(const Tensors& items, const Tensors& states)>& step);

}  // namespace fragflow
