#include "fragflow/initializers.h"
#include "fragflow/matmul.h"
#include "runtime/graph/lengths.h"
#include "runtime/graph/staging.h"
#include "runtime/nn/cells.h"
#include "runtime/nn/module.h"
#include "runtime/ops/moving.h"

namespace fragflow::nn {
namespace {

/// `[batch, length, parts * heads * depth]` as some parts, each `[batch, heads, length, depth]`.
Tensors split_heads(const Tensor& x, int parts, int heads) {
  expect_rank("a sequence", x.shape(), 3);
  const Tensor apart = reshape_to(x, {{x, 0}, {x, 1}, parts * heads, x.shape()[2] / parts / heads});
  const Tensor by_head = transpose(apart, {0, 2, 1, 3});
  return parts == 1 ? Tensors{by_head} : split(by_head, parts, 1);
}

Tensor merge_heads(const Tensor& x) {
  return reshape_to(transpose(x, {0, 2, 1, 3}), {{x, 0}, {x, 2}, x.shape()[1] * x.shape()[3]});
}

Variable gate_kernel(const Module& place, int inputs, int units, int gates) {
  return place.variable(
      "kernel", glorot_uniform(place.backend(), {inputs, checked_length("the gates", std::int64_t{gates} * units)}));
}

Variable state_kernel(const Module& place, int units, int gates) {
  return place.variable("recurrent_kernel", orthogonal(place.backend(), {units, gates * units}));
}

/// What an LSTM and a GRU have in common. The input's share of the gates is one product for all steps.
template <typename Recurrent>
RecurrentResult run_recurrent(const Recurrent& rnn, std::string_view kind, const Tensor& x, Tensors states,
                              std::size_t count,
                              const std::function<Tensors(const Tensor& input, const Tensors& states)>& step) {
  const Tensor outputs = run_module(rnn.place, kind, x, rnn.kernel.value().shape()[0], [&] {
    expect_rank("x", x.shape(), 3);
    const int units = rnn.recurrent_kernel.value().shape()[0];
    if (states.empty()) states.assign(count, expand_to(host_tensor(HostTensor::scalar(0.0F), x), {{x, 0}, units}));
    if (states.size() != count)
      throw invalid_argument("there are {} states, expected none or {}", states.size(), count);
    for (const Tensor& state : states) expect_shape("a state", state, {x.shape()[0], units});
    const Tensor inputs = matmul(transpose(x, {1, 0, 2}), rnn.kernel) + rnn.bias;
    ScanValues last = scan({inputs}, states, [&](const Tensors& items, const Tensors& now) {
      const Tensors next = step(items[0], now);
      return ScanValues{next, {next[0]}};
    });
    states = std::move(last.states);
    return transpose(last.outputs[0], {1, 0, 2});
  });
  return {outputs, states};
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Module& place, int width, int heads, const MultiHeadOptions& options)
    : place{with_sizes(place, "MultiHeadAttention", {{"width", width}, {"heads", heads}})},
      input{place / "input", width, checked_length("the projections", std::int64_t{3} * width), {options.bias}},
      output{place / "output", width, width, {options.bias}},
      heads_{heads} {
  if (width % heads != 0) {
    throw invalid_argument("{}: heads is {}, expected a divisor of the width {}",
                           describe_module(place, "MultiHeadAttention"), heads, width);
  }
}

Tensor MultiHeadAttention::operator()(const Tensor& x, const AttentionOptions& options) const {
  return run_module(place, "MultiHeadAttention", x, input.kernel.value().shape()[0], [&] {
    const Tensors parts = split_heads(input(x), 3, heads_);
    return output(merge_heads(scaled_dot_product_attention(parts[0], parts[1], parts[2], options)));
  });
}

Tensor MultiHeadAttention::attend_to(const Tensor& x, const Tensor& memory, const AttentionOptions& options) const {
  const int width = input.kernel.value().shape()[0];
  return run_module(place, "MultiHeadAttention", x, width, [&] {
    const auto projected = [&](const Tensor& source, int first, int parts) {
      const auto columns = [&](const Variable& weights) {
        return slice_axis(weights, weights.value().rank() - 1, first * width, parts * width);
      };
      const Tensor product = matmul(source, columns(input.kernel));
      return split_heads(input.bias ? product + columns(*input.bias) : product, parts, heads_);
    };
    const Tensors remembered = projected(memory, 1, 2);
    return output(
        merge_heads(scaled_dot_product_attention(projected(x, 0, 1)[0], remembered[0], remembered[1], options)));
  });
}

LSTM::LSTM(const Module& place, int inputs, int units)
    : place{with_sizes(place, "LSTM", {{"inputs", inputs}, {"units", units}})},
      kernel{gate_kernel(place, inputs, units, 4)},
      recurrent_kernel{state_kernel(place, units, 4)},
      bias{place.variable("bias", with_unit_forget_bias(place.backend().zeros({4 * units})))} {}

RecurrentResult LSTM::operator()(const Tensor& x, const Tensors& states) const {
  return run_recurrent(*this, "LSTM", x, states, 2, [&](const Tensor& input, const Tensors& now) {
    return lstm_step(matmul(now[0], recurrent_kernel) + input, now[1]);
  });
}

GRU::GRU(const Module& place, int inputs, int units)
    : place{with_sizes(place, "GRU", {{"inputs", inputs}, {"units", units}})},
      kernel{gate_kernel(place, inputs, units, 3)},
      recurrent_kernel{state_kernel(place, units, 3)},
      bias{place.variable("bias", place.backend().zeros({3 * units}))},
      recurrent_bias{place.variable("recurrent_bias", place.backend().zeros({3 * units}))} {}

RecurrentResult GRU::operator()(const Tensor& x, const Tensors& states) const {
  return run_recurrent(*this, "GRU", x, states, 1, [&](const Tensor& input, const Tensors& now) {
    const Tensors recurrent = split(matmul(now[0], recurrent_kernel) + recurrent_bias, 3, 1);
    return Tensors{gru_step(
        input, recurrent, [&](const Tensor& reset) { return reset * recurrent[2]; }, now[0])};
  });
}

}  // namespace fragflow::nn
