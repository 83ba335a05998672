#include <cmath>

#include "tests/support/traced.h"

namespace fragflow::test {
namespace {

using nn::Mode;

TEST_CASE("a module names and lists the variables below it", "[nn]") {
  const nn::Module net{gpu()};
  const nn::Dense first{net / "a" / "dense", 2, 3};
  const nn::Dense second{net / "ab", 2, 3, {.bias = false}};
  CHECK(first.bias->name() == "a/dense/bias");
  CHECK((net / "a").variables() == std::vector{first.kernel, *first.bias});
  CHECK(net.variables().back() == second.kernel);
  CHECK(refuses([&] { nn::Dense(net / "ab", 1, 1); }, {"variable ab/kernel already"}));
  CHECK(refuses([&] { nn::Dense(net / "c", 0, 1); }, {"c (Dense): inputs is 0"}));
  CHECK(refuses([&] { nn::Conv2D(net / "d", 4, 6, 3, {.groups = 4}); }, {"groups is 4", "4 and 6"}));
  CHECK(refuses([&] { nn::MultiHeadAttention(net / "e", 10, 4); }, {"heads is 4", "10"}));
  CHECK(refuses([&] { first(gpu().ones({4, 5})); }, {"a/dense (Dense)", "[4,5]", "last axis of 2"}));
  CHECK(first(gpu().ones({2})).shape() == Shape{3});
}

TEST_CASE("group and RMS normalisation follow their definitions", "[nn]") {
  const Tensor x = gpu().tensor({1, 2, 4}, {1.0F, 3.0F, 0.0F, 0.0F, 3.0F, 1.0F, 8.0F, 8.0F});
  const Tensor scale = gpu().tensor({4}, {1.0F, 2.0F, 3.0F, 4.0F});
  CHECK(matches(group_norm(x, 2, scale, gpu().ones({4}), {.epsilon = 0}), {1, 2, 4}, {0, 3, -2, -3, 2, -1, 4, 5}));
  CHECK(matches(rms_norm(gpu().tensor({2}, {1.0F, -7.0F}), gpu().full({2}, 10), {.epsilon = 0}), {2}, {2, -14}));
  CHECK(refuses([&] { group_norm(x, 3); }, {"group_norm", "groups is 3", "[1,2,4]"}));
  CHECK(refuses([&] { rms_norm(x, gpu().ones({3})); }, {"rms_norm", "scale"}));
}

TEST_CASE("layer normalisation has first and second gradients, in a few draws", "[nn][grad]") {
  const Shape shape = GENERATE(Shape{3, 5, 7}, Shape{300, 38}, Shape{4, 1});
  const Tensors inputs{random_floats(shape, 1), random_floats({shape[-1]}, 2), random_floats({shape[-1]}, 3)};
  const auto whole = [](const Tensors& in) { return layer_norm(in[0], in[1], in[2], {.epsilon = 0.01F}); };
  const auto spelled = [](const Tensors& in) {
    const auto [mean, variance] = moments(in[0], -1, true);
    return (in[0] - mean) * rsqrt(variance + 0.01F) * in[1] + in[2];
  };
  const auto gradients = [](const auto& norm, const Tensors& in) {
    return grad([&](const Tensors& own) { return probing_loss({norm(own)}); }, in);
  };
  const auto second = [&](const auto& norm) {
    return grad([&](const Tensors& in) { return probing_loss({gradients(norm, in)[0]}); }, inputs);
  };
  const Tensors broadcast{inputs[0], inputs[0], gpu().scalar(1.0F)};
  for (const auto& [actual, expected] : {std::pair{gradients(whole, inputs), gradients(spelled, inputs)},
                                         std::pair{gradients(whole, broadcast), gradients(spelled, broadcast)},
                                         std::pair{second(whole), second(spelled)}}) {
    for (int i = 0; i < 3; ++i) CHECK(all_close(actual[i], expected[i], {.rtol = 1e-3, .atol = 1e-3}));
  }
  CHECK(check_gradients([](const Tensors& in) { return layer_norm(in[0]); }, {random_floats({3, 6}, 4)}));
  const std::int64_t before = gpu().statistics().draws;
  vjp([&](const Tensors& in) { return Tensors{whole(in)}; }, inputs, {inputs[0]});
  if (shape[-1] > 1) CHECK(gpu().statistics().draws - before <= 8);
}

TEST_CASE("attention matches the host, with masks and fewer heads of keys", "[nn]") {
  const Tensor q = random_floats({2, 4, 3, 5}, 1);
  const Tensor k = random_floats({2, 2, 6, 5}, 2);
  const Tensor v = random_floats({2, 2, 6, 7}, 3);
  const Tensor extra = random_floats({2, 1, 1, 6}, 4);
  const int kind = GENERATE(0, 1, 2, 3);
  const AttentionOptions options{kind == 1   ? extra
                                 : kind == 2 ? extra > -0.5F
                                             : Tensor{},
                                 kind >= 2, kind == 3 ? std::optional{2.0F} : std::nullopt};
  const Array queries{q}, keys{k}, values{v}, extras{extra};
  Array expected{{2, 4, 3, 7}};
  for_each_index(expected.shape, [&](const std::vector<int>& at) {
    double total = 0;
    for (int key = 0; key < 6; ++key) {
      const double added = extras[{at[0], 0, 0, key}];
      if ((kind >= 2 && key > at[2] + 3) || (kind == 2 && added <= -0.5)) continue;
      double score = 0;
      for (int d = 0; d < 5; ++d) score += queries[{at[0], at[1], at[2], d}] * keys[{at[0], at[1] / 2, key, d}];
      const double weight = std::exp(score * (kind == 3 ? 2 : 1 / std::sqrt(5)) + (kind == 1 ? added : 0));
      expected[at] += weight * values[{at[0], at[1] / 2, key, at[3]}];
      total += weight;
    }
    expected[at] /= total;
  });
  CHECK(matches(scaled_dot_product_attention(q, k, v, options), expected));
  CHECK(refuses(
      [&] {
        scaled_dot_product_attention(q, gpu().ones({2, 3, 6, 5}), v);
      },
      {"scaled_dot_product_attention", "3 heads"}));
  CHECK(refuses([&] { scaled_dot_product_attention(q, k, v, {gpu().ones({5})}); }, {"mask", "[5]"}));
}

/// Gives a Keras layer's variables, by the ends of their names, the values of a module's.
Model keras_twin(const Model& model, const std::map<std::string, Tensor>& values) {
  for (const auto& [name, value] : values) {
    const Variable variable = model.variable("twin/" + name);
    variable.assign(reshape(value, variable.value().shape()));
  }
  return model;
}

TEST_CASE("the modules agree with the Keras layers, eager, traced and saved", "[nn]") {
  const nn::Module net{gpu()};
  const nn::LSTM lstm{net / "lstm", 4, 3};
  const nn::GRU gru{net / "gru", 4, 3};
  const nn::MultiHeadAttention attention{net / "attention", 4, 2};
  const nn::Conv2DTranspose grow{net / "grow", 4, 2, {2, 3}, {.strides = 2}};
  for (const Variable& variable : net.variables()) variable += random_floats(variable.value().shape(), 1, -0.3F, 0.3F);
  const TensorSpec input{.shape = Shape{-1, -1, 4}};
  const Tensor x = random_floats({2, 5, 4}, 2);
  const auto check = [&](const std::function<Tensor(const Tensor&)>& function, const Tensor& expected, bool fuses) {
    const Model model = trace_model(gpu(), input, [&](const Tensor& in, Mode) { return function(in); });
    CHECK(all_close(function(x), expected));
    CHECK(all_close(saved_and_reloaded(model)(x), expected));
    check_against_eager(
        model, {x}, [&] { return Tensors{function(x)}; }, fuses);
  };
  const auto recurrent = [&](const char* kind, LayerSettings settings) {
    settings.insert({{"name", "twin"}, {"units", 3}, {"return_sequences", true}});
    return sequential(gpu(), input, {Layer{kind, settings}});
  };

  SECTION("LSTM") {
    const Model twin =
        keras_twin(recurrent("LSTM", {}),
                   {{"kernel", lstm.kernel}, {"recurrent_kernel", lstm.recurrent_kernel}, {"bias", lstm.bias}});
    check([&](const Tensor& in) { return lstm(in).outputs; }, twin(x), false);
    const Tensors halves = split_sizes(x, {2, 3}, 1);
    CHECK(all_close(lstm(halves[1], lstm(halves[0]).states).states[0], twin(x)[{indexing::Slice{}, -1}]));
    CHECK(refuses([&] { lstm(x, {x}); }, {"lstm (LSTM)", "1 states"}));
  }
  SECTION("GRU") {
    const Model twin =
        keras_twin(recurrent("GRU", {{"reset_after", true}}), {{"kernel", gru.kernel},
                                                               {"recurrent_kernel", gru.recurrent_kernel},
                                                               {"bias", stack({gru.bias, gru.recurrent_bias})}});
    check([&](const Tensor& in) { return gru(in).outputs; }, twin(x), false);
  }
  SECTION("attention") {
    const Symbol in{input};
    const Layer layer{"MultiHeadAttention", {{"name", "twin"}, {"num_heads", 2}, {"key_dim", 2}, {"use_bias", false}}};
    const Tensors parts = split(attention.input.kernel, 3, 1);
    const Model twin =
        keras_twin(functional(gpu(), {in}, {layer({in, in})}), {{"query/kernel", parts[0]},
                                                                {"key/kernel", parts[1]},
                                                                {"value/kernel", parts[2]},
                                                                {"attention_output/kernel", attention.output.kernel}});
    check(attention, twin(x), true);
    check([&](const Tensor& own) { return attention.attend_to(own, own); }, twin(x), true);
  }
  SECTION("transposed convolution") {
    const Layer layer{"Conv2DTranspose", {{"name", "twin"}, {"filters", 2}, {"kernel_size", {2, 3}}, {"strides", 2}}};
    const Model twin = keras_twin(sequential(gpu(), {.shape = Shape{-1, 1, -1, 4}}, {layer}),
                                  {{"kernel", grow.kernel}, {"bias", *grow.bias}});
    check([&](const Tensor& in) { return grow(expand_dims(in, 1)); }, twin(expand_dims(x, 1)), true);
  }
}

}  // namespace
}  // namespace fragflow::test
