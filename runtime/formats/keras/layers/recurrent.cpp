#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/formats/keras/layers/cells.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/formats/keras/layers/sequences.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/staging.h"

// Recurrent layers: the loop around a cell, with its masks and states.

namespace fragflow {
namespace {

/// Gives the last states, and as the only output that of each step or of the last. In a step that `mask` leaves out,
/// the states stay, and the output repeats or is zeros.
ScanValues run_cell(const RecurrentCell& cell, Tensors states, const Tensor& mask, bool zeroes_masked,
                    bool keeps_sequence) {
  Tensors sequences{cell.steps};
  if (mask.defined()) {
    sequences.push_back(mask);
    states.push_back(cell.zeros);  // The last output.
  }
  const std::size_t output = mask.defined() ? states.size() - 1 : 0;
  ScanValues last = scan(sequences, states, [&](const Tensors& items, const Tensors& now) {
    Tensors next = cell.step(items[0], now);
    if (mask.defined()) {
      next.push_back(where(items[1], next[0], zeroes_masked ? Operand{0} : now[output]));
      for (std::size_t i = 0; i < output; ++i) next[i] = where(items[1], next[i], now[i]);
    }
    return ScanValues{next, keeps_sequence ? Tensors{next[output]} : Tensors{}};
  });
  if (!keeps_sequence) last.outputs = {last.states[output]};
  if (mask.defined()) last.states.pop_back();
  return last;
}

/// Runs a layer's cells one after the other, each over the whole sequence.
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const LayerContext& l) : l_{l}, is_stateful_{l.settings.flag("stateful", false)} {
    l.settings.refuse_flag("time_major");
    for (std::size_t i = 0; i < l.layer.parts.size(); ++i) cells_.push_back(l.part(i));
    if (l.layer.kind != "RNN") cells_.push_back(l);
    if (cells_.empty()) throw invalid_argument("it has no cell");
    for (const LayerContext& cell : cells_) {
      const std::optional<CellType> type = cell_type_of(cell.layer.kind);
      if (!type) throw invalid_argument("the inner layer is {}, expected a cell", cell.layer.kind);
      types_.push_back(*type);
      state_count_ += states_of_cell(*type);
    }
    rank_ = types_[0] == CellType::conv_lstm ? 5 : 3;
    channel_axis_ = rank_ == 5 && cells_[0].settings.channels_first() ? 2 : rank_ - 1;
    if (l.inputs.size() != 1 && std::ssize(l.inputs) != 1 + state_count_) {
      throw invalid_argument("there are {} inputs, expected a sequence, and none or all of its {} states",
                             l.inputs.size(), state_count_);
    }
    if (l.inputs[0].values.rank() != rank_) {
      throw invalid_argument("the input has shape {}, expected {} axes", l.inputs[0].values.shape(), rank_);
    }
  }

  Flows lower() const {
    const bool returns_sequences = l_.settings.flag("return_sequences", false);
    const bool zeroes_masked = l_.settings.flag("zero_output_for_mask", false);
    const bool is_reversed = cells_.size() > 1 && l_.settings.flag("reverse_state_order", false);
    Flow y = time_first();
    Flows results(1 + state_count_);
    int states_before = 0;
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      const int count = states_of_cell(types_[i]);
      const int first = 1 + (is_reversed ? state_count_ - states_before - count : states_before);
      states_before += count;
      const RecurrentCell cell{cells_[i], types_[i], y.values};
      Tensors states;
      for (int state = 0; state < count; ++state) states.push_back(initial_state(cell, first + state));
      ScanValues last = run_cell(cell, states, y.mask, zeroes_masked, returns_sequences || i + 1 < cells_.size());
      if (is_stateful_) keep_states(cell, last, first);
      y.values = last.outputs[0];
      for (int state = 0; state < count; ++state) results[first + state] = {restore_channels(last.states[state])};
    }
    results[0] = returns_sequences ? Flow{restore_channels(with_axis_moved(y.values, 0, 1)), l_.mask()}
                                   : Flow{restore_channels(y.values)};
    if (!l_.settings.flag("return_state", false)) results.resize(1);
    return results;
  }

 private:
  /// The channel axis of a sequence or of a state, as the layer's data format has it.
  int channel_axis_of(const Tensor& x) const { return channel_axis_ - (rank_ - x.rank()); }
  Tensor restore_channels(const Tensor& x) const { return with_axis_moved(x, x.rank() - 1, channel_axis_of(x)); }

  /// The input with time first, in the order of the steps, and a mask that broadcasts to it.
  Flow time_first() const {
    const bool is_backwards = l_.settings.flag("go_backwards", false);
    const auto in_order = [&](const Tensor& x) {
      return is_backwards ? reverse(with_axis_moved(x, 1, 0), {0}) : with_axis_moved(x, 1, 0);
    };
    Flow x{in_order(with_axis_moved(l_.inputs[0].values, channel_axis_, rank_ - 1))};
    if (!l_.mask().defined()) return x;
    x.mask = mask_of_steps(l_.mask());
    expect_shape("the mask", x.mask, {x.values.shape()[1], x.values.shape()[0]});
    x.mask = in_order(x.mask);
    while (x.mask.rank() < rank_) x.mask = expand_dims(x.mask, 2);
    return x;
  }

  /// `index` is the state's place among the layer's inputs.
  static std::string state_name(int index) { return fmt::format("state_{}", index - 1); }

  Tensor kept_state(const RecurrentCell& cell, int index) const {
    const Shape& shape = cell.zeros.shape();
    if (!is_known(shape))
      throw invalid_argument("a stateful layer's state has shape {}, expected fixed lengths", shape);
    return l_.weight({state_name(index), shape, "zeros", Weight::Role::state, true});
  }

  Tensor initial_state(const RecurrentCell& cell, int index) const {
    if (l_.inputs.size() == 1) return is_stateful_ ? kept_state(cell, index) : cell.zeros;
    const Tensor& given = l_.inputs[index].values;
    expect_shape("an initial state", given, restore_channels(cell.zeros).shape());
    return with_axis_moved(given, channel_axis_of(given), rank_ - 2);
  }

  /// Makes a run that computes any of a cell's results keep its states for the next.
  void keep_states(const RecurrentCell& cell, ScanValues& last, int first) const {
    const Tensors states = last.states;
    std::vector<Variable> variables;
    for (int i = 0; i < std::ssize(states); ++i) {
      kept_state(cell, first + i);
      variables.push_back(l_.variable(state_name(first + i)));
    }
    const auto keep = [variables](const Tensors& in, RunContext& context) {
      for (std::size_t i = 0; i < variables.size(); ++i) context.latest(variables[i]) = stop_gradient(in[i]);
    };
    for (Tensors* results : {&last.states, &last.outputs}) {
      for (Tensor& result : *results) result = with_effect(result, states, keep);
    }
  }

  const LayerContext& l_;
  bool is_stateful_;
  std::vector<LayerContext> cells_;
  std::vector<CellType> types_;
  int state_count_ = 0;
  int rank_ = 3;
  int channel_axis_ = 2;
};

Flows refuse_bare_cell(const LayerContext& /*unused*/) { throw invalid_argument("a cell runs only within an RNN"); }

}  // namespace

void add_recurrent_layers(LayerTable& table) {
  for (const std::string kind : {"SimpleRNN", "GRU", "LSTM", "ConvLSTM2D", "RNN"}) {
    table[kind] = {[](const LayerContext& l) { return RecurrentLayer{l}.lower(); }, LayerKind::Masks::handled};
    if (kind != "RNN") table[kind + "Cell"] = {refuse_bare_cell};
  }
}

}  // namespace fragflow
