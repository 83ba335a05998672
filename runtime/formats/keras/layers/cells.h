#pragma once

#include <optional>
#include <string_view>

#include "runtime/formats/keras/layers/activations.h"
#include "runtime/formats/keras/lowering/layer_context.h"

namespace fragflow {

enum class CellType { simple, gru, lstm, conv_lstm };

/// For the kind of a cell, or of a layer that has one built in.
std::optional<CellType> cell_type_of(std::string_view kind);
inline int states_of_cell(CellType type) { return type == CellType::simple || type == CellType::gru ? 1 : 2; }

/// A recurrent cell with its weights, ready to run over a sequence that has time first and channels last.
class RecurrentCell {
 public:
  RecurrentCell(const LayerContext& l, CellType type, const Tensor& x);

  /// The states after one item of `steps`. The first is also the output.
  Tensors step(const Tensor& x, const Tensors& states) const;

  /// The sequence after the kernel and the bias, which are one product for all steps.
  Tensor steps;
  /// In the shape of a state.
  Tensor zeros;

 private:
  Tensor project(const LayerContext& l, const Tensor& x, int units, int width);
  Tensor add_bias(const LayerContext& l, const Tensor& x);

  CellType type_;
  ActivationFunction activate_;
  ActivationFunction gate_{};
  bool resets_after_ = false;
  /// A GRU that resets first has the columns of its candidate apart.
  Tensor recurrent_kernel_;
  Tensor candidate_kernel_;
  Tensor recurrent_bias_;
  /// The factors of recurrent dropout, which are the same in all steps.
  Tensor state_factors_;
};

}  // namespace fragflow
