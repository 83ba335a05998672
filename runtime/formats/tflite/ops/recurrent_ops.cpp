#include <algorithm>
#include <array>

#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/formats/common/steps.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/formats/tflite/quantization.h"
#include "runtime/ops/moving.h"

// Ops with a state that lasts from run to run. Each gives its new states, and then its results.

namespace fragflow::tflite {
namespace {

/// Where the steps of an op's input and output lie.
enum class Steps { one, first_axis, second_axis };

Steps steps_for(bool is_time_major) { return is_time_major ? Steps::first_axis : Steps::second_axis; }

/// An input as [steps, batch, features].
Tensor steps_first(const Tensor& x, Steps steps) {
  expect_rank("x", x.shape(), steps == Steps::one ? 2 : 3);
  return steps == Steps::one ? expand_dims(x) : steps == Steps::second_axis ? transpose(x, {1, 0, 2}) : x;
}

Tensor steps_restored(const Tensor& y, Steps steps) {
  return steps == Steps::one ? squeeze(y, {0}) : steps_first(y, steps);
}

/// Runs a cell along the first axis. Its states are [batch, cells], and the first of them is also its output. It gives
/// the last states in the shapes that they came in, and then the outputs.
Tensors run_cell(const Tensor& items, const Tensors& stored,
                 const std::function<Tensors(const Tensor&, const Tensors&)>& cell) {
  Tensors states;
  for (const Tensor& state : stored) states.push_back(reshape(state, {items.shape()[1], -1}));
  ScanValues last = run_steps({items}, states, [&](const Tensors& item, const Tensors& before) {
    const Tensors after = cell(item[0], before);
    return ScanValues{after, {after[0]}};
  });
  for (std::size_t i = 0; i < stored.size(); ++i) last.states[i] = reshape(last.states[i], stored[i].shape());
  last.states.push_back(last.outputs[0]);
  return last.states;
}

Tensor times_matrix(const Tensor& x, const Tensor& matrix) {
  expect_rank("a matrix", matrix.shape(), 2);
  return matmul(x, matrix);
}

/// One direction of an LSTM. Its weights are 17 operands in a row: for the gates i, f, c and o the input matrices and
/// the recurrent ones, the peepholes of i, f and o, the four biases, and a projection with its bias.
class Lstm {
 public:
  /// Where its weights, its two states and its four norms begin among the operands. By default, the norms lie past
  /// any operand, so it has none.
  struct Operands {
    int weights;
    int states;
    int norms = Arity::kMany - 4;
  };

  Lstm(const Operator& op, const Table& options, Operands at)
      : at_{at},
        activation_{activation_in(options, 0)},
        cell_clip_{options.scalar<float>(1)},
        projection_clip_{options.scalar<float>(2)},
        first_gate_{op.input(at.weights) == nullptr ? 1 : 0} {
    for (const int i : {0, 1})
      levels_[i] = op.input(at.states + i) != nullptr ? op.input(at.states + i)->quantization : nullptr;
  }

  /// `x` times the matrices of all gates, which are the operands from `first` on.
  Tensor through_gates(const OpInputs& in, const Tensor& x, int first) const {
    return times_matrix(x, joined(in, first));
  }

  /// From the inputs' share of the gates at each step, to h, the cell and the outputs.
  Tensors run(const OpInputs& in, const Tensor& driven) const {
    const bool has_norms = in.has(at_.norms + 1);
    const Tensor recurrent = joined(in, at_.weights + 4);
    const Tensor items = has_norms ? driven : with_bias(driven, concat(of_gates(in, at_.weights + 11)));
    return run_cell(items, {in[at_.states], in[at_.states + 1]}, [&](const Tensor& item, const Tensors& before) {
      const Tensors sums = split(times_matrix(before[0], recurrent) + item, 4 - first_gate_, -1);
      const auto gate = [&](int index, const Tensor& seen) {
        Tensor sum = sums[index - first_gate_];
        const Tensor peephole = index == 2 ? Tensor{} : in.optional(at_.weights + 8 + std::min(index, 2));
        if (peephole.defined()) sum = sum + peephole * seen;
        if (has_norms) sum = layer_norm(sum, in[at_.norms + index], in[at_.weights + 11 + index], {.epsilon = 1e-8F});
        return index == 2 ? activation_(sum) : sigmoid(sum);
      };
      const Tensor kept = gate(1, before[1]);
      const Tensor taken = first_gate_ == 0 ? gate(0, before[1]) : 1 - kept;
      const Tensor cell = bounded(kept * before[1] + taken * gate(2, {}), cell_clip_, 1);
      const Tensor h = gate(3, cell) * activation_(cell);
      const Tensor projection = in.optional(at_.weights + 15);
      if (!projection.defined()) return Tensors{bounded(h, 0, 0), cell};
      const Tensor projected = with_bias(times_matrix(h, projection), in.optional(at_.weights + 16));
      return Tensors{bounded(projected, projection_clip_, 0), cell};
    });
  }

 private:
  Tensors of_gates(const OpInputs& in, int first) const { return in.range(first + first_gate_, first + 4); }

  /// A matrix that is stored as a vector is diagonal.
  Tensor joined(const OpInputs& in, int first) const {
    Tensors matrices = of_gates(in, first);
    for (Tensor& matrix : matrices) matrix = matrix.rank() == 1 ? diag(matrix) : matrix;
    return concat(matrices, -1);
  }

  Tensor bounded(Tensor x, float limit, int state) const {
    if (limit > 0) x = clip(x, -limit, limit);
    return levels_[state] ? saturated(x, *levels_[state]) : x;
  }

  Operands at_;
  Activation activation_;
  float cell_clip_;
  float projection_clip_;
  /// 1 if there is no input gate.
  int first_gate_;
  std::array<std::shared_ptr<const Quantization>, 2> levels_;
};

Op lstm_op(const Operator& op, const Table& options, Steps steps) {
  const std::size_t count = op.inputs.size();
  if (count != 20 && count != 24) throw invalid_argument("it has {} inputs, expected 20, or 24 with norms", count);
  return [lstm = Lstm{op, options, {1, 18, 20}}, steps](OpInputs& in) {
    Tensors results = lstm.run(in, lstm.through_gates(in, steps_first(in[0], steps), 1));
    results[2] = steps_restored(results[2], steps);
    return results;
  };
}

/// Operand 39 is a further input for both directions if it has matrices, and otherwise the backward one's only input.
Op bidirectional_lstm_op(const Operator& op) {
  const Table options = op.options(OptionsKind::bidirectional_lstm);
  return [forward = Lstm{op, options, {1, 35}}, backward = Lstm{op, options, {18, 37}},
          merges = options.scalar<bool>(3), steps = steps_for(options.scalar(4, true))](OpInputs& in) {
    const Tensor x = steps_first(in[0], steps);
    const Tensor further = in.has(39) ? steps_first(in[39], steps) : x;
    const bool adds_further = in.has(41);
    Tensor ahead = forward.through_gates(in, x, 1);
    Tensor behind = backward.through_gates(in, adds_further ? x : further, 18);
    if (adds_further) {
      ahead = ahead + forward.through_gates(in, further, 40);
      behind = behind + backward.through_gates(in, further, 44);
    }
    const Tensors first = forward.run(in, ahead);
    const Tensors second = backward.run(in, reverse(behind, {0}));
    const Tensors outputs{first[2], reverse(second[2], {0})};
    Tensors results{first[0], first[1], second[0], second[1]};
    for (const Tensor& y : merges ? Tensors{concat(outputs, -1)} : outputs) results.push_back(steps_restored(y, steps));
    return results;
  };
}

void train_lstm(OpRow& row, int first) {
  for (int i = 0; i < 17; ++i) row.trains({first + i}, i < 8 || i == 15 ? std::vector{1, 0} : std::vector<int>{});
}

Op rnn_op(Activation activation, Steps steps) {
  return [=](OpInputs& in) {
    const Tensor items = with_bias(times_matrix(steps_first(in[0], steps), in[1]), in[3]);
    const Tensors results = run_cell(items, {in[4]}, [&](const Tensor& item, const Tensors& before) {
      return Tensors{activation(times_matrix(before[0], in[2]) + item)};
    });
    return Tensors{results[0], steps_restored(results[1], steps)};
  };
}

/// Each filter's response goes on the end of its memory, which is then weighted. A unit sums `rank` filters.
Op svdf_op(const Operator& op) {
  const Table options = op.options(OptionsKind::svdf);
  const int rank = options.scalar<int>(0);
  expect_at_least("the rank", rank, 1);
  return [rank, activation = activation_in(options, 1),
          levels = op.input(4) != nullptr ? op.input(4)->quantization : nullptr](OpInputs& in) {
    expect_rank("x", in[0].shape(), 2);
    expect_rank("the time weights", in[2].shape(), 2);
    const int batch = in[0].shape()[0];
    const Tensor before = reshape(in[4], join_shapes({{batch}, in[2].shape()}));
    const Tensor response = expand_dims(times_matrix(in[0], in[1]), -1);
    const Tensor memory = concat({slice(before, {0, 0, 1}), levels ? saturated(response, *levels) : response}, -1);
    const Tensor y = sum(reshape(memory * in[2], {batch, -1, rank, in[2].shape()[1]}), {2, 3});
    return Tensors{reshape(memory, in[4].shape()), activation(with_bias(y, in.optional(3)))};
  };
}

}  // namespace

void add_recurrent_rows(RowTable& table) {
  table.add("LSTM", {20, 24}, [](const Operator& op) {
    const Table options = op.options(OptionsKind::lstm);
    if (options.scalar<std::uint8_t>(3) != 0) throw unimplemented("its kernel is the basic one, expected the full one");
    return lstm_op(op, options, Steps::one);
  });
  table.add("UNIDIRECTIONAL_SEQUENCE_LSTM", {20, 24}, [](const Operator& op) {
    const Table options = op.options(OptionsKind::unidirectional_lstm);
    return lstm_op(op, options, steps_for(options.scalar<bool>(3)));
  });
  for (const std::string_view name : {"LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"}) {
    train_lstm(table.at(name), 1);
    table.at(name).states = {18, 19};
  }
  OpRow& both_ways = table.add("BIDIRECTIONAL_SEQUENCE_LSTM", 48, bidirectional_lstm_op);
  train_lstm(both_ways, 1);
  train_lstm(both_ways, 18);
  both_ways.trains({40, 41, 42, 43, 44, 45, 46, 47}, {1, 0}).states = {35, 36, 37, 38};

  table.add("RNN", 5,
            [](const Operator& op) { return rnn_op(activation_in(op.options(OptionsKind::rnn), 0), Steps::one); });
  table.add("UNIDIRECTIONAL_SEQUENCE_RNN", 5, [](const Operator& op) {
    const Table options = op.options(OptionsKind::sequence_rnn);
    return rnn_op(activation_in(options, 1), steps_for(options.scalar<bool>(0)));
  });
  for (const std::string_view name : {"RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"})
    table.at(name).trains({1, 2}, {1, 0}).trains({3}).states = {4};
  table.add("SVDF", 5, svdf_op).trains({1}, {1, 0}).trains({2, 3}).states = {4};
}

}  // namespace fragflow::tflite
