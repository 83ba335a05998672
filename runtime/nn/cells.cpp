#include "runtime/nn/cells.h"

#include "fragflow/shaping.h"

namespace fragflow {

Tensors lstm_step(const Tensor& sums, const Tensor& cell, const CellActivations& activations) {
  const auto& [value, gate] = activations;
  const Tensors gates = split(sums, 4, sums.rank() - 1);
  const Tensor next = gate(gates[1]) * cell + gate(gates[0]) * value(gates[2]);
  return {gate(gates[3]) * value(next), next};
}

Tensor gru_step(const Tensor& input, const Tensors& recurrent, const std::function<Tensor(const Tensor& reset)>& past,
                const Tensor& state, const CellActivations& activations) {
  const Tensors gates = split(input, 3, 1);
  const Tensor update = activations.gate(gates[0] + recurrent[0]);
  const Tensor candidate = activations.value(past(activations.gate(gates[1] + recurrent[1])) + gates[2]);
  return candidate + update * (state - candidate);
}

Tensor with_unit_forget_bias(const Tensor& bias) {
  Tensors gates = split(bias, 4);
  gates[1] = ones_like(gates[1]);
  return concat(gates);
}

}  // namespace fragflow
