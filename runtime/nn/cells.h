#pragma once

#include <functional>

#include "fragflow/elementwise.h"

// One step of a recurrent cell, for the modules of `nn` and the Keras layers. Gates lie along the last axis, in Keras's
// order.

namespace fragflow {

struct CellActivations {
  std::function<Tensor(const Tensor&)> value = [](const Tensor& x) { return tanh(x); };
  std::function<Tensor(const Tensor&)> gate = [](const Tensor& x) { return sigmoid(x); };
};

/// From the sums of the input, forget, cell and output gates, gives the output and the next cell.
Tensors lstm_step(const Tensor& sums, const Tensor& cell, const CellActivations& activations = {});

/// `input` has the sums of the update, reset and candidate gates, and `recurrent` the state's shares of the first two.
/// `past` gives its share of the third, from the reset gate.
Tensor gru_step(const Tensor& input, const Tensors& recurrent, const std::function<Tensor(const Tensor& reset)>& past,
                const Tensor& state, const CellActivations& activations = {});

/// An LSTM's bias with its forget gate at 1.
Tensor with_unit_forget_bias(const Tensor& bias);

}  // namespace fragflow
