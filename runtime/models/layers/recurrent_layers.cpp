#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/models/layers/scan.h"
#include "runtime/models/layers/window.h"

// Recurrent layers and wrappers. The product of the inputs with a cell's kernel is one op for all steps, before its
// loop.

namespace fragflow {
namespace {

enum class CellType { simple, gru, lstm, conv_lstm };

std::optional<CellType> cell_type_of(std::string_view kind) {
  if (kind.ends_with("Cell")) kind.remove_suffix(4);
  if (kind == "SimpleRNN") return CellType::simple;
  if (kind == "GRU") return CellType::gru;
  if (kind == "LSTM") return CellType::lstm;
  return kind == "ConvLSTM2D" ? std::optional{CellType::conv_lstm} : std::nullopt;
}

int states_of_cell(CellType type) { return type == CellType::simple || type == CellType::gru ? 1 : 2; }

/// The maths of one step. `x` has been through the kernel and the bias.
struct CellStep {
  /// The constants are the recurrent weights, and last the dropout's factors for the state, if there are any.
  Edges operator()(const OpWriter& ops, Edge x, const Edges& states, const Edges& constants) const {
    const Edge h = drops_state ? ops.multiply(states[0], constants.back()) : states[0];
    const Edge product =
        type == CellType::conv_lstm ? ops.op("Conv2D", {h, constants[0]}, window) : ops.project(h, 2, constants[0]);
    if (type == CellType::simple) return {ops.activate(ops.add(product, x), activation)};
    if (type == CellType::gru) return {gru(ops, ops.split(x, 3, 1), product, h, states[0], constants)};
    const Edges sums =
        ops.split(ops.add(product, x), 4, type == CellType::lstm ? 1 : 3);  // Input, forget, cell, output.
    const Edge added = ops.multiply(ops.activate(sums[0], gate), ops.activate(sums[2], activation));
    const Edge cell = ops.add(ops.multiply(ops.activate(sums[1], gate), states[1]), added);
    return {ops.multiply(ops.activate(sums[3], gate), ops.activate(cell, activation)), cell};
  }

  /// The gates are update, reset and candidate. With `resets_after`, the constants are the whole recurrent kernel and
  /// any recurrent bias; otherwise the kernel's columns for the first two gates, and those for the third.
  Edge gru(const OpWriter& ops, const Edges& x, Edge product, Edge h, Edge state, const Edges& constants) const {
    if (has_recurrent_bias) product = ops.add(product, constants[1]);
    const Edges recurrent = ops.split(product, resets_after ? 3 : 2, 1);
    const Edge update = ops.activate(ops.add(x[0], recurrent[0]), gate);
    const Edge reset = ops.activate(ops.add(x[1], recurrent[1]), gate);
    const Edge past =
        resets_after ? ops.multiply(reset, recurrent[2]) : ops.project(ops.multiply(reset, h), 2, constants[1]);
    const Edge candidate = ops.activate(ops.add(past, x[2]), activation);
    return ops.add(candidate, ops.multiply(update, ops.subtract(state, candidate)));
  }

  CellType type;
  std::string activation;
  std::string gate{};
  Attrs window{};
  bool drops_state = false;
  bool resets_after = false;
  bool has_recurrent_bias = false;
};

Flow fold_time_into_batch(const OpWriter& ops, const Flow& x) {
  const Edge shape = ops.concat(
      {ops.multiply(ops.lengths(x.edge, 0, 1), ops.lengths(x.edge, 1, 2)), ops.lengths(x.edge, 2, x.rank())});
  return {ops.reshape(x.edge, shape), with_length(std::vector<int>(x.shape.begin() + 1, x.shape.end()), 0, -1),
          x.dtype};
}

/// Gives `y` the first two axes of `x` in place of its first.
Flow unfold_time_from_batch(const OpWriter& ops, const Flow& y, const Flow& x) {
  std::vector<int> dims = with_length(y.shape, 0, x.shape[1]).dims();
  dims.insert(dims.begin(), x.shape[0]);
  const Edge leading = ops.lengths(x.edge, 0, 2);
  Flow unfolded{ops.reshape(y.edge, ops.concat({leading, ops.lengths(y.edge, 1, y.rank())})), dims, y.dtype};
  if (y.mask) unfolded.mask = ops.reshape(*y.mask, ops.concat({leading, ops.lengths(y.edge, 1, y.rank() - 1)}));
  return unfolded;
}

/// A cell with its weights, ready to run over a sequence that has time first and channels last.
class CellRun {
 public:
  CellRun(const LayerWriter& l, CellType type, Flow x) : l_{l}, step_{type, l.activation("activation", "tanh")} {
    if (type != CellType::simple) step_.gate = l.activation("recurrent_activation", "sigmoid");
    if (type == CellType::gru) step_.resets_after = l.settings.flag("reset_after", false);
    l.portable_if(!step_.resets_after);
    const int units = l.settings.count(type == CellType::conv_lstm ? "filters" : "units");
    const int gates = type == CellType::simple ? 1 : type == CellType::gru ? 3 : 4;
    const int width = checked_length("the gates", std::int64_t{gates} * units);

    x.edge = l.drop(x.edge, l.settings.rate("dropout", 0), with_length(std::vector(x.rank(), -1), 0, 1).dims());
    const Flow steps = type == CellType::conv_lstm ? convolve(x, units, width) : project(x, units, width);
    scan_.steps = l.settings.flag("use_bias", true) ? l.op("BiasAdd", {steps.edge, bias(width)}) : steps.edge;
    sequence_shape = with_length(steps.shape, -1, units);
    state_shape = std::vector<int>(sequence_shape.begin() + 1, sequence_shape.end());
    const Edge lengths = l.concat({l.lengths(scan_.steps, 1, steps.rank() - 1), l.list({units})});
    zeros = l.op("Fill", {lengths, 0.0F}, {{"T", DType::float32}});
    if (const float rate = l.settings.rate("recurrent_dropout", 0); rate > 0) {
      scan_.constants.push_back(l.drop(l.add(zeros, 1.0F), rate));
      step_.drops_state = true;
    }
  }

  ScanResult run(Edges states, std::optional<Edge> mask, bool zeroes_masked, bool keeps_sequence) const {
    return write_scan(l_,
                      {scan_.steps, mask, zeroes_masked, keeps_sequence, std::move(states), scan_.constants, step_});
  }

  Shape sequence_shape;
  Shape state_shape;
  /// In the shape of a state.
  Edge zeros;

 private:
  Flow project(const Flow& x, int units, int width) {
    const Edge kernel = l_.weight({"kernel", {LayerWriter::known_length(x.shape, -1), width}, "glorot_uniform"});
    scan_.constants = {l_.weight({"recurrent_kernel", {units, width}, "orthogonal"})};
    if (step_.type == CellType::gru && !step_.resets_after) {
      const Edge sizes = l_.list({2 * units, units});
      scan_.constants =
          outputs_of_node(l_.op("SplitV", {scan_.constants[0], sizes, l_.integer(1)}, {{"num_split", 2}}), 2);
    }
    return {l_.project(x.edge, 3, kernel), with_length(x.shape, -1, width)};
  }

  Flow convolve(const Flow& x, int units, int width) {
    const auto window = LayerWindow::of_convolution(l_.settings, 2);
    const int channels = LayerWriter::known_length(x.shape, -1);
    const Edge kernel = l_.weight({"kernel", window.filter_shape(channels, width), "glorot_uniform"});
    scan_.constants = {l_.weight({"recurrent_kernel", window.filter_shape(units, width), "orthogonal"})};
    step_.window = LayerWindow{window.size, {1, 1}, {1, 1}, "same"}.attrs();
    const Flow frames = fold_time_into_batch(l_, x);
    const Flow y{l_.op("Conv2D", {frames.edge, kernel}, window.attrs()), window.output_shape(frames.shape, width)};
    return unfold_time_from_batch(l_, y, x);
  }

  Edge bias(int width) {
    WeightRequest request{"bias", step_.resets_after ? Shape{2, width} : Shape{width}};
    if (states_of_cell(step_.type) == 2 && l_.settings.flag("unit_forget_bias", true)) {
      request.adjust = [](const Tensor& drawn) {
        Tensors gates = split(drawn, 4);
        gates[1] = ones_like(gates[1]);
        return concat(gates);
      };
    }
    if (!step_.resets_after) return l_.weight(request);
    const Edges rows = outputs_of_node(l_.op("Unpack", {l_.weight(request)}, {{"num", 2}, {"axis", 0}}), 2);
    scan_.constants.push_back(rows[1]);
    step_.has_recurrent_bias = true;
    return rows[0];
  }

  const LayerWriter& l_;
  CellStep step_;
  Scan scan_{};
};

/// Runs a layer's cells one after the other, each over the whole sequence.
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const LayerWriter& l) : l_{l}, is_stateful_{l.settings.flag("stateful", false)} {
    l.settings.refuse_flag("time_major");
    for (std::size_t i = 0; i < l.layer.parts.size(); ++i) cells_.push_back(l.part(i, {}));
    if (l.layer.kind != "RNN") cells_.push_back(l);
    if (cells_.empty()) throw invalid_argument("it has no cell");
    for (const LayerWriter& cell : cells_) {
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
    if (l.inputs[0].rank() != rank_) {
      throw invalid_argument("the input has shape {}, expected {} axes", l.inputs[0].shape, rank_);
    }
  }

  Flows lower() const {
    const bool returns_sequences = l_.settings.flag("return_sequences", false);
    const bool returns_state = l_.settings.flag("return_state", false);
    const bool zeroes_masked = l_.settings.flag("zero_output_for_mask", false);
    const bool is_reversed = cells_.size() > 1 && l_.settings.flag("reverse_state_order", false);
    const bool has_initial_state = l_.inputs.size() > 1;
    Flow y = time_first();
    l_.portable_if(channel_axis_ == rank_ - 1 &&
                   (cells_.size() == 1 || is_reversed || !(returns_state || has_initial_state)));
    l_.portable_if(!y.mask || !(zeroes_masked || has_initial_state || is_stateful_ || rank_ == 5));
    if (!y.mask) l_.note_unmasked_recurrence();

    Flows results(1 + state_count_);
    int states_before = 0;
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      const int count = states_of_cell(types_[i]);
      const int first = 1 + (is_reversed ? state_count_ - states_before - count : states_before);
      states_before += count;
      const CellRun cell{cells_[i], types_[i], y};
      Edges states;
      for (int state = 0; state < count; ++state) states.push_back(initial_state(cell, first + state));
      const bool keeps_sequence = returns_sequences || i + 1 < cells_.size();
      ScanResult scanned = cell.run(states, y.mask, zeroes_masked, keeps_sequence);
      if (is_stateful_) scanned = keep_states(cell, scanned, first);
      y = {scanned.output, keeps_sequence ? cell.sequence_shape : cell.state_shape, DType::float32, y.mask};
      for (int state = 0; state < count; ++state)
        results[first + state] = restore_channels({scanned.states[state], cell.state_shape});
    }
    if (returns_sequences) y = moved(y, 0, 1);
    results[0] = restore_channels(y);
    results[0].mask = returns_sequences ? l_.inputs[0].mask : std::nullopt;
    if (!returns_state) results.resize(1);
    return results;
  }

 private:
  Flow moved(const Flow& x, int from, int to) const {
    return {l_.move_axis(x.edge, x.rank(), from, to), with_axis_moved(x.shape, from, to)};
  }

  /// The channel axis of a sequence or of a state, as the layer's data format has it.
  int channel_axis_of(const Flow& x) const { return channel_axis_ - (rank_ - x.rank()); }
  Flow restore_channels(const Flow& x) const { return moved(x, x.rank() - 1, channel_axis_of(x)); }

  /// The input and its mask with time first, in the order of the steps.
  Flow time_first() const {
    Flow x = moved(moved(l_.inputs[0], channel_axis_, rank_ - 1), 1, 0);
    if (l_.inputs[0].mask) {
      // A Masking layer gives a mask for each pixel, of which any makes its frame count.
      const Edge per_step =
          l_.reshape(*l_.inputs[0].mask, l_.concat({l_.lengths(l_.inputs[0].edge, 0, 2), l_.list({-1})}));
      x.mask = l_.transpose(rank_ == 3 ? per_step : l_.reduce("Any", per_step, {2}, true), {1, 0, 2});
      for (int rank = 3; rank < rank_; ++rank) x.mask = l_.expand_dims(*x.mask, 2);
    }
    if (l_.settings.flag("go_backwards", false)) {
      x.edge = l_.reverse(x.edge, 0);
      if (x.mask) x.mask = l_.reverse(*x.mask, 0);
    }
    return x;
  }

  Edge state_variable(const CellRun& cell, int index) const {
    if (std::count(cell.state_shape.begin(), cell.state_shape.end(), -1) > 0) {
      throw invalid_argument("a stateful layer's state has shape {}, expected fixed lengths", cell.state_shape);
    }
    return l_.weight({fmt::format("state_{}", index - 1), cell.state_shape, "zeros", Weight::Role::state, true});
  }

  /// `index` is the state's place among the layer's inputs.
  Edge initial_state(const CellRun& cell, int index) const {
    if (l_.inputs.size() == 1) return is_stateful_ ? state_variable(cell, index) : cell.zeros;
    const Flow& given = l_.inputs[index];
    common_shape(given.shape, with_axis_moved(cell.state_shape, rank_ - 2, channel_axis_ - 1));
    return moved(given, channel_axis_of(given), rank_ - 2).edge;
  }

  ScanResult keep_states(const CellRun& cell, const ScanResult& scanned, int first) const {
    std::vector<Variable> variables;
    for (int i = 0; i < std::ssize(scanned.states); ++i) {
      state_variable(cell, first + i);
      variables.push_back(l_.variable(fmt::format("state_{}", first + i - 1)));
    }
    const auto code = [variables](const Tensors& in, CallContext& context) {
      for (std::size_t i = 0; i < variables.size(); ++i)
        context.updates.push_back({variables[i], stop_gradient(in[i])});
      return in;
    };
    Edges values = scanned.states;
    values.push_back(scanned.output);
    const int count = static_cast<int>(values.size());
    values = outputs_of_node(l_.graph().call(code, values, count), count);
    return {values.back(), {values.begin(), values.end() - 1}};
  }

  const LayerWriter& l_;
  bool is_stateful_;
  std::vector<LayerWriter> cells_;
  std::vector<CellType> types_;
  int state_count_ = 0;
  int rank_ = 3;
  int channel_axis_ = 2;
};

Flows lower_bidirectional(const LayerWriter& l) {
  const std::string mode = l.settings.choice("merge_mode", {"concat", "sum", "mul", "ave", "none"});
  if (l.inputs.size() % 2 == 0)
    throw invalid_argument("there are {} inputs, expected a sequence and pairs of states", l.inputs.size());
  const std::ptrdiff_t states = std::ssize(l.inputs) / 2;
  std::vector<Flows> sides;
  for (int side = 0; side < 2; ++side) {
    Flows inputs = l.inputs[0];
    inputs.insert(inputs.end(), l.inputs.begin() + 1 + side * states, l.inputs.begin() + 1 + (side + 1) * states);
    const LayerWriter part = l.part(side, inputs);
    if (part.layer.kind != "RNN" && !cell_type_of(part.layer.kind)) {
      throw invalid_argument("the inner layer is {}, expected a recurrent one", part.layer.kind);
    }
    sides.push_back(part.run());
  }
  LayerSettings mirrored = l.layer.parts[1].resolved;
  mirrored.insert_or_assign("go_backwards", l.layer.parts[0].resolved.at("go_backwards"));
  l.portable_if(l.layer.parts[0].kind == l.layer.parts[1].kind && l.layer.parts[0].resolved == mirrored);

  Flow forward = sides[0][0];
  Flow backward = sides[1][0];
  if (backward.rank() == l.inputs[0].rank()) backward.edge = l.reverse(backward.edge, 1);
  if (mode == "concat") {
    const Shape shape = common_shape(with_length(forward.shape, -1, -1), backward.shape);
    forward.edge = l.concat({forward.edge, backward.edge}, forward.rank() - 1);
    forward.shape =
        with_length(shape, -1, std::min(forward.shape[-1], shape[-1]) < 0 ? -1 : forward.shape[-1] + shape[-1]);
  } else if (mode != "none") {
    forward.shape = common_shape(forward.shape, backward.shape);
    forward.edge = l.op(mode == "mul" ? "Mul" : "AddV2", {forward.edge, backward.edge});
    if (mode == "ave") forward.edge = l.multiply(forward.edge, 0.5F);
  }
  Flows results = forward;
  if (mode == "none") results.push_back(backward);
  for (const Flows& side : sides) results.insert(results.end(), side.begin() + 1, side.end());
  return results;
}

Flows lower_time_distributed(const LayerWriter& l) {
  const Flow& x = l.input(3);
  const Flows results = l.part(0, fold_time_into_batch(l, x)).run();
  if (results.size() != 1) throw invalid_argument("the inner layer has {} outputs, expected 1", results.size());
  Flow y = unfold_time_from_batch(l, results[0], x);
  l.portable_if(!y.mask && (!x.mask || l.layer.parts[0].kind == "Dense"));
  // The steps' mask fits a result that has one vector for each step. One for each inner step is then reduced to that.
  if (!y.mask && x.mask && y.rank() == 3) {
    y.mask = l.reduce("Any", l.reshape(*x.mask, l.concat({l.lengths(x.edge, 0, 2), l.list({-1})})), {2}, false);
  }
  if (!y.mask && y.rank() == x.rank()) y.mask = x.mask;
  return y;
}

Flows refuse_bare_cell(const LayerWriter& /*unused*/) { throw invalid_argument("a cell runs only within an RNN"); }

}  // namespace

void add_recurrent_layers(LayerTable& table) {
  for (const std::string kind : {"SimpleRNN", "GRU", "LSTM", "ConvLSTM2D", "RNN"}) {
    table[kind] = {[](const LayerWriter& l) { return RecurrentLayer{l}.lower(); }, LayerKind::Masks::handled};
    if (kind != "RNN") table[kind + "Cell"] = {refuse_bare_cell};
  }
  table["Bidirectional"] = {lower_bidirectional, LayerKind::Masks::handled};
  table["TimeDistributed"] = {
      .lower = lower_time_distributed, .masks = LayerKind::Masks::handled, .takes_any_dtype = true};
}

}  // namespace fragflow
