#include "runtime/formats/keras/layers/cells.h"

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/sequences.h"
#include "runtime/formats/keras/layers/window.h"
#include "runtime/nn/cells.h"

namespace fragflow {

std::optional<CellType> cell_type_of(std::string_view kind) {
  if (kind.ends_with("Cell")) kind.remove_suffix(4);
  if (kind == "SimpleRNN") return CellType::simple;
  if (kind == "GRU") return CellType::gru;
  if (kind == "LSTM") return CellType::lstm;
  return kind == "ConvLSTM2D" ? std::optional{CellType::conv_lstm} : std::nullopt;
}

RecurrentCell::RecurrentCell(const LayerContext& l, CellType type, const Tensor& x)
    : type_{type}, activate_{read_activation(l.settings, "activation", "tanh")} {
  if (type != CellType::simple) gate_ = read_activation(l.settings, "recurrent_activation", "sigmoid");
  if (type == CellType::gru) resets_after_ = l.settings.flag("reset_after", false);
  const int units = l.settings.count(type == CellType::conv_lstm ? "filters" : "units");
  const int gates = type == CellType::simple ? 1 : type == CellType::gru ? 3 : 4;
  const Tensor dropped = l.drop(x, l.settings.rate("dropout", 0), with_length(std::vector(x.rank(), -1), 0, 1).dims());
  steps = project(l, dropped, units, checked_length("the gates", std::int64_t{gates} * units));

  Lengths state = lengths_of(steps, 1);
  state.back() = units;
  zeros = expand_to(l.constant(HostTensor::scalar(0.0F)), state);
  if (const float rate = l.settings.rate("recurrent_dropout", 0); rate > 0) state_factors_ = l.drop(zeros + 1, rate);
}

Tensor RecurrentCell::project(const LayerContext& l, const Tensor& x, int units, int width) {
  const int channels = known_length(x.shape(), -1);
  if (type_ == CellType::conv_lstm) {
    const auto window = LayerWindow::of_convolution(l.settings, 2);
    const Tensor kernel = l.weight({"kernel", window.filter_shape(channels, width), "glorot_uniform"});
    recurrent_kernel_ = l.weight({"recurrent_kernel", window.filter_shape(units, width), "orthogonal"});
    return unfold_time_from_batch(add_bias(l, window.convolve(fold_time_into_batch(x), kernel)), x);
  }
  const Tensor kernel = l.weight({"kernel", {channels, width}, "glorot_uniform"});
  recurrent_kernel_ = l.weight({"recurrent_kernel", {units, width}, "orthogonal"});
  if (type_ == CellType::gru && !resets_after_) {
    const Tensors columns = split_sizes(recurrent_kernel_, {2 * units, units}, 1);
    recurrent_kernel_ = columns[0];
    candidate_kernel_ = columns[1];
  }
  return add_bias(l, matmul(x, kernel));
}

Tensor RecurrentCell::add_bias(const LayerContext& l, const Tensor& x) {
  if (!l.settings.flag("use_bias", true)) return x;
  const int width = x.shape()[-1];
  WeightRequest request{"bias", resets_after_ ? Shape{2, width} : Shape{width}};
  if (states_of_cell(type_) == 2 && l.settings.flag("unit_forget_bias", true)) request.adjust = with_unit_forget_bias;
  if (!resets_after_) return x + l.weight(request);
  const Tensors rows = unstack(l.weight(request));
  recurrent_bias_ = rows[1];
  return x + rows[0];
}

Tensors RecurrentCell::step(const Tensor& x, const Tensors& states) const {
  const Tensor h = state_factors_.defined() ? states[0] * state_factors_ : states[0];
  const Tensor product = type_ == CellType::conv_lstm ? conv2d(h, recurrent_kernel_, {.pad = Padding::same()})
                                                      : matmul(h, recurrent_kernel_);
  if (type_ == CellType::simple) return {activate_(product + x)};
  if (type_ != CellType::gru) return lstm_step(product + x, states[1], {activate_, gate_});
  const Tensors recurrent =
      split(recurrent_bias_.defined() ? product + recurrent_bias_ : product, resets_after_ ? 3 : 2, 1);
  const auto past = [&](const Tensor& reset) {
    return resets_after_ ? reset * recurrent[2] : matmul(reset * h, candidate_kernel_);
  };
  return {gru_step(x, recurrent, past, states[0], {activate_, gate_})};
}

}  // namespace fragflow
