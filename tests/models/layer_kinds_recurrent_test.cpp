#include <algorithm>
#include <cmath>

#include "tests/models/layer_kinds.h"

// Recurrent layers and wrappers. Every cell has two units and two input channels.

namespace fragflow::test::layer_kinds {
namespace {

struct HostRun {
  /// In the order in which the steps ran.
  Array sequence;
  Arrays states;
};

/// A cell's equations on the host. The gates lie along the last axis, in Keras's order.
class HostCell {
 public:
  explicit HostCell(const std::string& kind, bool resets_after = false, int seed = 0)
      : kind_{kind},
        resets_after_{resets_after},
        width_{kind == "SimpleRNN" ? 2
               : kind == "GRU"     ? 6
                                   : 8},
        kernel_{scattered(kind == "ConvLSTM2D" ? Shape{2, 2, 2, 8} : Shape{2, width_}, seed + 1)},
        recurrent_{scattered(kernel_.shape, seed + 2)},
        bias_{scattered(resets_after ? Shape{2, width_} : Shape{width_}, seed + 3)} {}

  Spec layer(LayerSettings settings = {}, const std::string& suffix = "") const {
    if (kind_ == "ConvLSTM2D") {
      settings.insert({{"filters", 2}, {"kernel_size", 2}});
    } else {
      settings.emplace("units", 2);
    }
    // The rows assign every weight, and the default initialiser is slow.
    settings.emplace("recurrent_initializer", "zeros");
    if (resets_after_) settings.emplace("reset_after", true);
    return {kind_ + suffix, settings};
  }

  WeightValues weights(const std::string& prefix = "", WeightValues others = {}) const {
    others.insert({{prefix + "kernel", kernel_}, {prefix + "recurrent_kernel", recurrent_}, {prefix + "bias", bias_}});
    return others;
  }

  /// An example keeps its states over the steps at which `masking` is all zeros.
  HostRun run(const Array& x, const Array* masking = nullptr, Arrays states = {}) const {
    Arrays outputs;
    for (int time = 0; time < x.shape[1]; ++time) {
      const Array sums = convolved(step_of(x, time), kernel_, bias_row(0));
      Shape state = sums.shape;
      state[state.rank() - 1] = 2;
      if (states.empty()) states.assign(width_ == 8 ? 2 : 1, Array{state});
      const Arrays next = step(sums, states);
      for_each_index(state, [&](const Index& at) {
        if (masking != nullptr && (*masking)[{at[0], time, 0}] == 0) return;
        for (std::size_t i = 0; i < next.size(); ++i) states[i][at] = next[i][at];
      });
      outputs.push_back(states[0]);
    }
    Index dims = states[0].shape.dims();
    dims.insert(dims.begin() + 1, x.shape[1]);
    Array sequence{dims};
    for_each_index(dims, [&](const Index& at) { sequence[at] = outputs[at[1]][without_time(at)]; });
    return {sequence, states};
  }

 private:
  static Index without_time(Index at) {
    at.erase(at.begin() + 1);
    return at;
  }

  static Array step_of(const Array& x, int time) {
    return picked(x, without_time(x.shape.dims()), [&](Index& at) { at.insert(at.begin() + 1, time); });
  }

  Array bias_row(int row) const {
    const auto first = bias_.values.begin() + row * width_;
    return row == 0 || resets_after_ ? array_of({width_}, {first, first + width_}) : Array{Shape{1}};
  }

  Arrays step(const Array& sums, const Arrays& states) const {
    const auto recur = [&](const Array& h) { return convolved(h, recurrent_, bias_row(1), {.padding = "same"}); };
    const Array past = recur(states[0]);
    const auto at = [&](const Array& gates, std::size_t i, int gate) {
      return gates.values[i / 2 * width_ + 2 * gate + i % 2];
    };
    const auto sum = [&](std::size_t i, int gate) { return at(sums, i, gate) + at(past, i, gate); };
    const auto opening = [&](std::size_t i, int gate) { return 1 / (1 + std::exp(-sum(i, gate))); };
    Array reset = states[0];
    for (std::size_t i = 0; kind_ == "GRU" && i < reset.values.size(); ++i) reset.values[i] *= opening(i, 1);
    const Array reset_past = recur(reset);

    Arrays next = states;
    for (std::size_t i = 0; i < reset.values.size(); ++i) {
      double& h = next[0].values[i];
      if (kind_ == "SimpleRNN") {
        h = std::tanh(sum(i, 0));
      } else if (kind_ == "GRU") {
        const double recalled = resets_after_ ? opening(i, 1) * at(past, i, 2) : at(reset_past, i, 2);
        h = opening(i, 0) * h + (1 - opening(i, 0)) * std::tanh(at(sums, i, 2) + recalled);
      } else {
        double& c = next[1].values[i];
        c = opening(i, 1) * c + opening(i, 0) * std::tanh(sum(i, 2));
        h = opening(i, 3) * std::tanh(c);
      }
    }
    return next;
  }

  std::string kind_;
  bool resets_after_;
  int width_;
  Array kernel_;
  Array recurrent_;
  Array bias_;
};

/// `Masking` hides the middle step of the first example, and the first step of the second.
Array gapped_batch() { return array_of({2, 3, 2}, {1, -1, 0, 0, 0.5, 2, 0, 0, -1, 0.5, 2, 1}); }

Array backwards(const Array& x) {
  return picked(x, x.shape, [&](Index& at) { at[1] = x.shape[1] - 1 - at[1]; });
}

Array zeroed_where_masked(Array y, const Array& x) {
  for_each_index(y.shape, [&](const Index& at) { y[at] *= x[{at[0], at[1], 0}] == 0 ? 0 : 1; });
  return y;
}

Arrays led_by(const Array& first, Arrays rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Rows rows_of_cell(const HostCell& cell) {
  const Array x = gapped_batch();
  const Array reversed = backwards(x);
  const HostRun plain = cell.run(x);
  const HostRun masked = cell.run(x, &x);
  Arrays initial{scattered({2, 2}, 8), scattered({2, 2}, 9)};
  if (plain.states.size() == 1) initial.pop_back();
  const auto row = [&](const LayerSettings& settings, const Arrays& outputs) {
    return Row{cell.layer(settings), {x}, outputs, cell.weights()};
  };
  const LayerSettings::value_type sequences{"return_sequences", true};
  const Array first = array_of({1, 3, 2}, {1, -1, 0, 0, 0.5, 2});
  return {row({{"dropout", 0.5}, {"recurrent_dropout", 0.5}}, {plain.states[0]}).open({1}, {}),
          row({sequences, {"return_state", true}}, led_by(plain.sequence, plain.states)).open({1}, {1}),
          row({sequences, {"go_backwards", true}}, {cell.run(reversed, &reversed).sequence}).masked(),
          row({sequences, {"return_state", true}}, led_by(masked.sequence, masked.states)).masked().open({1}, {1}),
          row({sequences, {"zero_output_for_mask", true}}, {zeroed_where_masked(masked.sequence, x)}).masked(),
          Row{cell.layer({sequences}), {first}, {cell.run(first, &first).sequence}, cell.weights()}.keeping({0, 2}),
          {cell.layer(), led_by(x, initial), {cell.run(x, nullptr, initial).states[0]}, cell.weights()},
          {{"RNN", {sequences}, {cell.layer({}, "Cell")}}, {x}, {plain.sequence}, cell.weights("RNNCell_0/")}};
}

Rows bidirectional_rows() {
  const Array x = gapped_batch();
  const Array reversed = backwards(x);
  const HostCell forward{"LSTM"};
  const HostCell backward{"LSTM", false, 4};
  const WeightValues weights = forward.weights("forward_lstm/", backward.weights("backward_lstm/"));
  const auto row = [&](const char* mode, const LayerSettings& inner, const Arrays& outputs) {
    return Row{{"Bidirectional", {{"merge_mode", mode}}, {forward.layer(inner)}}, {x}, outputs, weights};
  };
  const HostRun there = forward.run(x);
  const HostRun back = backward.run(reversed);
  const Array aligned = backwards(back.sequence);
  const auto merged = [&](const std::function<double(double, double)>& merge) {
    Array y = aligned;
    for_each_index(y.shape, [&](const Index& at) { y[at] = merge(there.sequence[at], y[at]); });
    return y;
  };
  Array both{Shape{2, 4}};
  for_each_index(both.shape, [&](const Index& at) {
    both[at] = (at[1] < 2 ? there : back).states[0][{at[0], at[1] % 2}];
  });
  const LayerSettings sequences{{"return_sequences", true}};
  const Arrays initial{scattered({2, 2}, 1), scattered({2, 2}, 2), scattered({2, 2}, 3), scattered({2, 2}, 4)};
  Row started = row("none", {},
                    {forward.run(x, nullptr, {initial[0], initial[1]}).states[0],
                     backward.run(reversed, nullptr, {initial[2], initial[3]}).states[0]});
  started.inputs = led_by(x, initial);
  return {
      row("concat", {{"return_state", true}}, {both, there.states[0], there.states[1], back.states[0], back.states[1]}),
      row("sum", sequences, {merged(std::plus{})}).open({1}, {1}),
      row("mul", sequences, {merged(std::multiplies{})}),
      row("ave", sequences, {merged([](double a, double b) { return (a + b) / 2; })}),
      row("none", sequences,
          {zeroed_where_masked(forward.run(x, &x).sequence, x),
           zeroed_where_masked(backwards(backward.run(reversed, &reversed).sequence), x)})
          .masked(),
      started};
}

}  // namespace

Rows recurrent_rows() {
  Rows rows = bidirectional_rows();
  for (const HostCell& cell : {HostCell{"SimpleRNN"}, HostCell{"GRU"}, HostCell{"GRU", true}, HostCell{"LSTM"}}) {
    for (const Row& row : rows_of_cell(cell)) rows.push_back(row);
  }

  const Array x = gapped_batch();
  const HostCell lower{"GRU"};
  const HostCell upper{"LSTM", false, 4};
  const HostRun below = lower.run(x, &x);
  const HostRun above = upper.run(below.sequence, &x);
  const Row stack{{"RNN", {{"return_state", true}}, {lower.layer({}, "Cell"), upper.layer({}, "Cell")}},
                  {x},
                  {above.states[0], below.states[0], above.states[0], above.states[1]},
                  lower.weights("RNNCell_0/", upper.weights("RNNCell_1/"))};

  const Array frames = scattered({1, 2, 3, 4, 2});
  const HostCell convolving{"ConvLSTM2D"};
  const HostRun seen = convolving.run(frames);
  const Row video{convolving.layer({{"return_sequences", true}}), {frames}, {seen.sequence}, convolving.weights()};

  const Row distributed{{"TimeDistributed", {}, {{"Dense", {{"units", 2}}}}},
                        {array_of({1, 3, 2}, {-2, 1, 0, 0, 3, 7})},
                        {array_of({1, 3, 2}, {2, 2, 1, 2, 25, 36})},
                        {{"kernel", counting({2, 2})}, {"bias", counting({2})}}};
  // One example whose two steps are sequences, each with its own mask.
  const Array nested = array_of({1, 2, 3, 2}, x.values);
  const Row of_sequences{{"TimeDistributed", {}, {lower.layer()}},
                         {nested},
                         {array_of({1, 2, 2}, below.states[0].values)},
                         lower.weights()};
  const Row of_means{
      {"TimeDistributed", {}, {{"GlobalAveragePooling1D"}}}, {nested}, {array_of({1, 2, 2}, {0.75, 0.5, 0.5, 0.75})}};
  rows.insert(
      rows.end(),
      {stack.masked(),
       of_sequences.masked().open({1, 2}, {1}),
       of_means.masked(),
       video.open({1, 2, 3}, {1, 2, 3}),
       video.channels_first(2),
       {{"RNN", {}, {convolving.layer({}, "Cell")}}, {frames}, {seen.states[0]}, convolving.weights("RNNCell_0/")},
       distributed.open({1}, {1}),
       distributed.keeping({0, 2}),
       Row{{"TimeDistributed", {}, {{"GlobalMaxPooling1D"}}},
           {counting({2, 2, 3, 1})},
           {array_of({2, 2, 1}, {3, 6, 9, 12})}}
           .open({1, 2}, {1})});
  return rows;
}

TEST_CASE("recurrent layers and wrappers equal their equations on the host", "[model][layer-kinds]") {
  check_rows(recurrent_rows());
}

TEST_CASE("a recurrent layer's dropout drops the same inputs at every step", "[model][layer-kinds]") {
  const Layer layer{"SimpleRNN",
                    {{"units", 1},
                     {"activation", "linear"},
                     {"return_sequences", true},
                     {"dropout", 0.5},
                     {"kernel_initializer", "ones"},
                     {"recurrent_initializer", "zeros"}}};
  const Shape shape{64, 3, 1};
  gpu().set_seed(1);
  const Array y{sequential(gpu(), {.shape = shape}, {layer})(uploaded(Array{shape, 1}), {.training = true})};
  CHECK(picked(y, shape, [](Index& at) { at[1] = 0; }).values == y.values);
  CHECK(std::ranges::count(y.values, 0) == Approx(96).margin(48));
  CHECK(std::ranges::count(y.values, 0) + std::ranges::count(y.values, 2) == 192);
}

}  // namespace fragflow::test::layer_kinds
