#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"
#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/steps.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/ops/moving.h"

// RNN, GRU and LSTM. Each gate has a product of its own, which takes the gate's arithmetic as its epilogue.

namespace fragflow {
namespace {

using GateActivation = std::function<Tensor(const Tensor&)>;

/// A list of parameters, from which each activation that needs one takes the next.
struct GateParameters {
  std::vector<float> values;
  std::size_t taken = 0;

  float next(float fallback) { return taken < values.size() ? values[taken++] : fallback; }
};

GateActivation gate_activation(const std::string& given, GateParameters& alphas, GateParameters& betas) {
  const std::string name = in_lower_case(given);
  using X = const Tensor&;
  if (name == "sigmoid") return sigmoid;
  if (name == "tanh") return [](X x) { return tanh(x); };
  if (name == "relu") return relu;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "leakyrelu") return [a = alphas.next(0.01F)](X x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") return [a = alphas.next(1)](X x) { return where(x > a, x, 0); };
  if (name == "elu") return [a = alphas.next(1)](X x) { return where(x > 0, x, a * elu(x)); };
  if (name == "affine") return [a = alphas.next(1), b = betas.next(0)](X x) { return a * x + b; };
  if (name == "scaledtanh") return [a = alphas.next(1), b = betas.next(1)](X x) { return a * tanh(b * x); };
  if (name == "hardsigmoid")
    return [a = alphas.next(0.2F), b = betas.next(0.5F)](X x) { return clip(a * x + b, 0, 1); };
  throw unimplemented("the activation \"{}\" is not supported", given);
}

/// One direction of a recurrent op. Its lists have an entry for each gate, in the file's order.
struct OnnxCell {
  std::vector<GateActivation> activations;
  std::optional<float> limit{};
  /// `input_forget` for an LSTM, `linear_before_reset` for a GRU.
  bool is_variant = false;
  /// `[hidden, hidden]`, transposed.
  Tensors matrices{};
  /// What such a GRU adds before it resets. All other biases are in the projected inputs.
  Tensor inner_bias{};
  Tensors peepholes{};

  Tensor recur(int gate, const Tensor& h) const { return matmul(h, matrices[gate], {.transpose_b = true}); }
  Tensor activate(int which, const Tensor& x) const { return activations[which](limit ? clip(x, -*limit, *limit) : x); }

  // Each takes a step's projected inputs and the states, and gives the next states.

  Tensors simple_step(const Tensors& x, const Tensors& states) const {
    return {activate(0, recur(0, states[0]) + x[0])};
  }

  Tensors gru_step(const Tensors& x, const Tensors& states) const {
    const Tensor& h = states[0];
    const Tensor update = activate(0, recur(0, h) + x[0]);
    const Tensor reset = activate(0, recur(1, h) + x[1]);
    Tensor past = recur(2, is_variant ? h : reset * h);
    if (is_variant) past = reset * (inner_bias.defined() ? past + inner_bias : past);
    return {(1 - update) * activate(1, past + x[2]) + update * h};
  }

  Tensors lstm_step(const Tensors& x, const Tensors& states) const {
    const auto gate = [&](int index, const Tensor& c) {
      const Tensor total = recur(index, states[0]) + x[index];
      return activate(0, peepholes.empty() ? total : total + peepholes[index] * c);
    };
    const Tensor input = gate(0, states[1]);
    const Tensor forget = is_variant ? 1 - input : gate(2, states[1]);
    const Tensor c = forget * states[1] + input * activate(1, recur(3, states[0]) + x[3]);
    return {gate(1, c) * activations[2](c), c};
  }
};

struct OnnxCellKind {
  int gates;
  int states;
  std::vector<std::string> activations;
  /// The attribute that sets `OnnxCell::is_variant`.
  std::string_view variant;
  Tensors (OnnxCell::*step)(const Tensors&, const Tensors&) const;
};

class OnnxRecurrence {
 public:
  OnnxRecurrence(const OnnxNode& node, OnnxCellKind kind)
      : kind_{std::move(kind)},
        direction_{node.choice("direction", {"forward", "reverse", "bidirectional"})},
        hidden_{node.find<int>("hidden_size")},
        is_batch_major_{node.get("layout", false)},
        gives_sequence_{node.wants(0)} {
    node.ignore({"output_sequence"});
    const std::size_t directions = direction_ == "bidirectional" ? 2 : 1;
    const std::size_t each = kind_.activations.size();
    const auto names = node.get<std::vector<std::string>>("activations", {});
    // An RNN's default has two, even for one direction.
    if (!names.empty() && names.size() != directions * each && !(each == 1 && names.size() == 2)) {
      throw invalid_argument("activations has {} entries, expected {}", names.size(), directions * each);
    }
    GateParameters alphas{node.get<std::vector<float>>("activation_alpha", {})};
    GateParameters betas{node.get<std::vector<float>>("activation_beta", {})};
    for (std::size_t direction = 0; direction < directions; ++direction) {
      OnnxCell cell{.limit = node.find<float>("clip"),
                    .is_variant = !kind_.variant.empty() && node.get(kind_.variant, false)};
      for (std::size_t i = 0; i < each; ++i) {
        const std::string& name = names.empty() ? kind_.activations[i] : names[direction * each + i];
        cell.activations.push_back(gate_activation(name, alphas, betas));
      }
      cells_.push_back(std::move(cell));
    }
  }

  Tensors operator()(const OpInputs& in) const {
    expect_rank("X", in[kX].shape(), 3);
    const Tensor x = swap_if_batch_major(in[kX]);
    check_shapes(in, x.shape());
    std::vector<Tensors> parts(1 + kind_.states);
    for (int direction = 0; direction < std::ssize(cells_); ++direction) {
      const ScanValues run = run_direction(in, x, direction);
      if (gives_sequence_) parts[0].push_back(swap_if_batch_major(run.outputs[0]));
      for (int i = 0; i < kind_.states; ++i) parts[1 + i].push_back(run.states[i]);
    }
    Tensors results;
    for (const Tensors& part : parts) {
      const int axis = (results.empty() ? 1 : 0) + (is_batch_major_ ? 1 : 0);
      results.push_back(part.empty() ? Tensor{} : part.size() == 1 ? expand_dims(part[0], axis) : stack(part, axis));
    }
    return results;
  }

 private:
  enum Input : std::uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };

  Tensor swap_if_batch_major(const Tensor& x) const { return is_batch_major_ ? transpose(x, {1, 0, 2}) : x; }

  void check_shapes(const OpInputs& in, const Shape& x) const {
    expect_rank("R", in[kR].shape(), 3);
    const int hidden = hidden_.value_or(in[kR].shape()[2]);
    expect_at_least("hidden_size", hidden, 1);
    const auto directions = static_cast<int>(cells_.size());
    const auto check = [&](std::string_view name, Input input, const Shape& shape) {
      if (in.has(input)) expect_shape(name, in[input], shape);
    };
    const auto times = [&](int count) { return span_of({count, hidden}, 0, 2); };
    const Shape state = is_batch_major_ ? Shape{x[1], directions, hidden} : Shape{directions, x[1], hidden};
    check("W", kW, {directions, times(kind_.gates), x[2]});
    check("R", kR, {directions, times(kind_.gates), hidden});
    check("B", kB, {directions, times(2 * kind_.gates)});
    check("sequence_lens", kLengths, {x[1]});
    check("initial_h", kInitialH, state);
    check("initial_c", kInitialC, state);
    check("P", kP, {directions, times(3)});
  }

  /// `x` is `[time, batch, features]`.
  ScanValues run_direction(const OpInputs& in, const Tensor& x, int direction) const {
    const auto own = [&](const Tensor& all) {
      return squeeze(cells_.size() == 1 ? all : slice_axis(all, 0, direction, 1), {0});
    };
    const bool is_reversed = direction == 1 || direction_ == "reverse";
    const auto in_order = [&](const Tensor& sequence) { return is_reversed ? reverse(sequence, {0}) : sequence; };
    const int gates = kind_.gates;
    OnnxCell cell = cells_[direction];
    cell.matrices = split(own(in[kR]), gates);
    if (in.has(kP)) cell.peepholes = split(own(in[kP]), 3);

    Tensors sequences;
    const Tensor ordered = in_order(x);
    for (const Tensor& matrix : split(own(in[kW]), gates)) {
      sequences.push_back(matmul(ordered, matrix, {.transpose_b = true}));
    }
    const Tensors biases = in.has(kB) ? split(own(in[kB]), 2 * gates) : Tensors{};
    for (int gate = 0; in.has(kB) && gate < gates; ++gate) {
      const bool is_inner = kind_.step == &OnnxCell::gru_step && cell.is_variant && gate == 2;
      if (is_inner) cell.inner_bias = biases[gates + gate];
      sequences[gate] = sequences[gate] + (is_inner ? biases[gate] : biases[gate] + biases[gates + gate]);
    }
    if (in.has(kLengths)) {
      const Tensor times = reshape(in.backend.arange(0, x.shape()[0], 1, DType::int32), {x.shape()[0], 1, 1});
      sequences.push_back(in_order(times) < expand_dims(in[kLengths], 1));
    }

    Tensors initial;
    for (int input = kInitialH; input < kInitialH + kind_.states; ++input) {
      initial.push_back(in.has(input) ? own(swap_if_batch_major(in[input]))
                                      : in.backend.zeros({x.shape()[1], in[kR].shape()[2]}));
      // As in ONNX Runtime, a sequence of length 0 ends on zeros.
      if (in.has(kLengths)) initial.back() = where(expand_dims(in[kLengths], 1) > 0, initial.back(), 0);
    }
    ScanValues run = run_steps(sequences, initial, [&](const Tensors& items, const Tensors& states) {
      ScanValues next{(cell.*kind_.step)(items, states)};
      if (gives_sequence_) next.outputs = {in.has(kLengths) ? where(items.back(), next.states[0], 0) : next.states[0]};
      // Past its length, a sequence keeps its states.
      for (int i = 0; in.has(kLengths) && i < kind_.states; ++i) {
        next.states[i] = where(items.back(), next.states[i], states[i]);
      }
      return next;
    });
    if (gives_sequence_) run.outputs[0] = in_order(run.outputs[0]);
    return run;
  }

  OnnxCellKind kind_;
  std::string_view direction_;
  std::optional<int> hidden_;
  bool is_batch_major_;
  bool gives_sequence_;
  /// Without their weights.
  std::vector<OnnxCell> cells_;
};

}  // namespace

void add_recurrent_ops(OnnxTable& table) {
  const auto add = [&](std::string name, int inputs, const OnnxCellKind& kind) {
    const auto make = [kind](const OnnxNode& node) -> OnnxOp { return OnnxRecurrence{node, kind}; };
    table.add_with_attrs(std::move(name), {3, inputs}, make).trains({1, 2, 3, 7});
  };
  add("RNN", 6, {1, 1, {"Tanh"}, "", &OnnxCell::simple_step});
  add("GRU", 6, {3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", &OnnxCell::gru_step});
  add("LSTM", 8, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", &OnnxCell::lstm_step});
}

}  // namespace fragflow
