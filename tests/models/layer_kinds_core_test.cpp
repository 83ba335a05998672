#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/shapes.h"
#include "tests/models/layer_kinds.h"

// Dense layers, embeddings, activations, normalisations and noise.

namespace fragflow::test::layer_kinds {
namespace {

/// Three steps, of which `Masking` hides the second.
Array gapped_steps() { return array_of({1, 3, 2}, {-2, 1, 0, 0, 3, 7}); }
Array step_values(const std::vector<double>& values) { return array_of({1, 3, 2}, values); }
Array two_values(double first, double second) { return array_of({2}, {first, second}); }

Rows activation_rows() {
  const auto logistic = [](double v) { return 1 / (1 + std::exp(-v)); };
  const auto softplus = [](double v) { return std::log1p(std::exp(v)); };
  const std::map<std::string, std::function<double(double)>> functions{
      {"linear", [](double v) { return v; }},
      {"relu", [](double v) { return std::max(v, 0.0); }},
      {"relu6", [](double v) { return std::clamp(v, 0.0, 6.0); }},
      {"elu", [](double v) { return v > 0 ? v : std::expm1(v); }},
      {"selu", [](double v) { return 1.05070098 * (v > 0 ? v : 1.67326324 * std::expm1(v)); }},
      {"sigmoid", logistic},
      {"hard_sigmoid", [](double v) { return std::clamp(0.2 * v + 0.5, 0.0, 1.0); }},
      {"tanh", [](double v) { return std::tanh(v); }},
      {"softplus", softplus},
      {"softsign", [](double v) { return v / (1 + std::abs(v)); }},
      {"silu", [&](double v) { return v * logistic(v); }},
      {"hard_silu", [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; }},
      {"mish", [&](double v) { return v * std::tanh(softplus(v)); }},
      {"gelu", [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; }},
      {"gelu_new",
       [](double v) { return v * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))) / 2; }},
      {"leaky_relu", [](double v) { return std::max(v, 0.2 * v); }},
      {"exponential", [](double v) { return std::exp(v); }}};
  Rows rows;
  for (const auto& [name, function] : functions) {
    rows.push_back({{"Activation", {{"activation", name}}}, {gapped_steps()}, {mapped(gapped_steps(), function)}});
  }
  return rows;
}

/// The layers that treat each step alone, and pass its mask on.
Rows stepwise_rows() {
  const Array x = gapped_steps();
  const auto row = [&](const Spec& layer, const std::vector<double>& y, const WeightValues& weights = {}) {
    return Row{layer, {x}, {step_values(y)}, weights};
  };
  const Array kernel = counting({2, 2});
  const Array gamma = two_values(2, 3);
  const Array beta = two_values(10, 20);
  const Array mean = two_values(1, -1);
  const auto share = [](double lead) { return 1 / (1 + std::exp(-lead)); };
  return {row({"Dense", {{"units", 2}}}, {11, 20, 10, 20, 34, 54}, {{"kernel", kernel}, {"bias", beta}}),
          row({"Dense", {{"units", 2}, {"use_bias", false}}}, {1, 0, 0, 0, 24, 34}, {{"kernel", kernel}}),
          row({"Identity"}, x.values), row({"ActivityRegularization", {{"l1", 0.5}}}, x.values),
          row({"Activation", {{"activation", "relu"}}}, {0, 1, 0, 0, 3, 7}),
          row({"ReLU", {{"max_value", 6}}}, {0, 1, 0, 0, 3, 6}),
          row({"ReLU", {{"max_value", 5}, {"negative_slope", 0.5}, {"threshold", 2}}}, {-2, -0.5, -1, -1, 3, 5}),
          row({"LeakyReLU"}, {-0.6, 1, 0, 0, 3, 7}),
          row({"LeakyReLU", {{"negative_slope", 0.25}}}, {-0.5, 1, 0, 0, 3, 7}),
          row({"PReLU", {{"shared_axes", {1}}}}, {-6, 1, 0, 0, 3, 7}, {{"alpha", array_of({1, 2}, {3, 5})}}),
          row({"ELU", {{"alpha", 2}}}, {2 * std::expm1(-2), 1, 0, 0, 3, 7}),
          row({"ThresholdedReLU"}, {0, 0, 0, 0, 3, 7}), row({"ThresholdedReLU", {{"theta", 4}}}, {0, 0, 0, 0, 0, 7}),
          row({"Rescaling", {{"scale", 2}, {"offset", -1}}}, {-5, 1, -1, -1, 5, 13}),
          row({"Rescaling", {{"scale", {2, 3}}, {"offset", {10, 20}}}}, {6, 23, 10, 20, 16, 41}),
          row({"Activation", {{"activation", "softmax"}}}, {share(-3), share(3), 0.5, 0.5, share(-4), share(4)}),
          row({"BatchNormalization", {{"epsilon", 1}}}, {7, 22, 9, 21, 12, 28},
              {{"gamma", gamma}, {"beta", beta}, {"moving_mean", mean}, {"moving_variance", two_values(3, 8)}}),
          row({"BatchNormalization", {{"scale", false}, {"center", false}}}, {-3, 1, -1, 0.5, 2, 4},
              {{"moving_mean", mean}, {"moving_variance", two_values(0.999, 3.999)}}),
          // The steps' variances are 2.25, 0 and 4.
          row({"LayerNormalization", {{"epsilon", 4}}},
              {8.8, 21.8, 10, 20, 10 - std::numbers::sqrt2, 20 + 3 / std::numbers::sqrt2},
              {{"gamma", gamma}, {"beta", beta}}),
          row({"LayerNormalization", {{"epsilon", 4}, {"rms_scaling", true}}},
              {-1.6, 1.2, 0, 0, 3 / std::numbers::sqrt2, 10.5 / std::numbers::sqrt2}, {{"gamma", gamma}}),
          row({"UnitNormalization"}, {-2 / std::sqrt(5), 1 / std::sqrt(5), 0, 0, 3 / std::sqrt(58), 7 / std::sqrt(58)}),
          row({"Normalization", {{"mean", {1, -1}}, {"variance", {1, 4}}}}, {-3, 1, -1, 0.5, 2, 4}),
          row({"Normalization", {{"invert", true}}}, {-1, 1, 1, -1, 4, 13},
              {{"mean", mean}, {"variance", two_values(1, 4)}}),
          row({"Dropout", {{"rate", 0.5}}}, x.values), row({"SpatialDropout1D", {{"rate", 0.5}}}, x.values),
          row({"GaussianNoise", {{"stddev", 1}}}, x.values), row({"GaussianDropout", {{"rate", 0.5}}}, x.values),
          row({"AlphaDropout", {{"rate", 0.5}}}, x.values)};
}

/// The noise that a layer makes in training, after it was saved and loaded, of an input that is `value` everywhere.
Array noise_of(const Layer& layer, const Shape& shape, double value = 1) {
  const TemporaryFolder folder;
  sequential(gpu(), {.shape = shape}, {layer}).save(folder.path());
  gpu().set_seed(1);
  return Array{Model::load(gpu(), folder.path())(uploaded(Array{shape, value}), {.training = true})};
}

std::pair<double, double> mean_and_variance(const Array& x) {
  double mean = 0;
  double square = 0;
  for (const double value : x.values) {
    mean += value / static_cast<double>(x.values.size());
    square += value * value / static_cast<double>(x.values.size());
  }
  return {mean, square - mean * mean};
}

/// Batch normalisation in training, with no scale, offset or epsilon.
Row batch_statistics_row(const Array& x, const Array& y) {
  return Row{{"BatchNormalization", {{"epsilon", 0}, {"scale", false}, {"center", false}}},
             {x},
             {y},
             {{"moving_mean", two_values(1, 2)}, {"moving_variance", two_values(3, 4)}}}
      .in_training();
}

Rows other_normalization_rows() {
  // The groups' means are 2 and 10, and their variances 1 and 4.
  const Row groups{{"GroupNormalization", {{"groups", 2}, {"epsilon", 0}}},
                   {array_of({1, 2, 4}, {1, 1, 8, 12, 3, 3, 8, 12})},
                   {array_of({1, 2, 4}, {0, 0, 0, 8, 2, 4, 0, 8})},
                   {{"gamma", counting({4})}, {"beta", counting({4})}}};
  Row groups_first = groups.channels_first();
  groups_first.layer.settings = {{"groups", 2}, {"epsilon", 0}, {"axis", 1}};
  const LayerSettings each_channel{{"groups", -1}, {"epsilon", 0}, {"scale", false}, {"center", false}};
  const Array pairs = array_of({1, 2, 2}, {1, 8, 5, 2});
  const Array logarithms = mapped(step_values({2, 3, 1, 1, 6, 9}), [](double v) { return std::log(v); });
  return {groups.open({1}, {1}),
          groups_first,
          {{"GroupNormalization", each_channel}, {pairs}, {array_of({1, 2, 2}, {-1, 1, 1, -1})}},
          Row{{"RMSNormalization", {{"epsilon", 11}}},
              {step_values({1, 7, 0, 0, -1, 3})},
              {step_values({1, 14, 0, 0, -1.5, 9})},
              {{"scale", two_values(6, 12)}}}
              .open({1}, {1}),
          Row{{"Softmax", {{"axis", 1}}}, {logarithms}, {step_values({0.25, 0.25, 0, 0, 0.75, 0.75})}}.masked(),
          {{"Softmax"}, {logarithms, step_values({1, 1, 0, 1, 1, 0})}, {step_values({0.4, 0.6, 0, 1, 1, 0})}}};
}

Rows other_dense_rows() {
  const Array x = gapped_steps();
  const Array kernel = counting({2, 2});
  const auto einsum_dense = [](const char* equation, const std::vector<int>& shape, const char* bias_axes) {
    return Spec{"EinsumDense", {{"equation", equation}, {"output_shape", shape}, {"bias_axes", bias_axes}}};
  };
  const WeightValues plain{{"kernel", kernel}, {"bias", two_values(10, 20)}};
  const Array y = step_values({11, 20, 10, 20, 34, 54});
  // The factors add {{2, 0}, {4, 0}} to the kernel.
  const auto adapted = [&](Spec layer, const Array& input, const Array& output, const std::string& name, int axes) {
    layer.settings.insert({{"lora_rank", 1}, {"lora_alpha", 2}});
    const auto shaped = [&](int columns) { return counting(with_rank({2, columns}, axes)); };
    const WeightValues weights{
        {name, shaped(2)}, {"lora_" + name + "_a", shaped(1)}, {"lora_" + name + "_b", array_of({1, 2}, {1, 0})}};
    return Row{layer, {input}, {output}, weights};
  };
  const Array y_adapted = step_values({1, 0, 0, 0, 58, 34});
  return {Row{einsum_dense("abc,cd->abd", {-1, 2}, "d"), {x}, {y}, plain}.open({1}, {1}),
          Row{einsum_dense("...x,xy->...y", {2}, "y"), {x}, {y}, plain}.open({1}, {1}),
          {einsum_dense("ab...,bc->ac...", {1}, "c"),
           {x},
           {array_of({1, 1, 2}, {17, 32})},
           {{"kernel", counting({3, 1})}, {"bias", array_of({1, 1}, {10})}}},
          adapted({"Dense", {{"units", 2}, {"use_bias", false}}}, x, y_adapted, "kernel", 2),
          adapted({"EinsumDense", {{"equation", "...x,xy->...y"}, {"output_shape", 2}}}, x, y_adapted, "kernel", 2),
          adapted({"Conv1D", {{"filters", 2}, {"kernel_size", 1}, {"use_bias", false}}}, x, y_adapted, "kernel", 3),
          adapted({"Embedding", {{"input_dim", 2}, {"output_dim", 2}}}, array_of({1, 1}, {1}),
                  array_of({1, 1, 2}, {7, 4}), "embeddings", 2),
          {{"LayerScale", {{"init_values", 0.1}, {"projection_dim", 2}}},
           {x},
           {step_values({-4, 3, 0, 0, 6, 21})},
           {{"gamma", two_values(2, 3)}}},
          {{"StochasticDepth", {{"drop_path_rate", 0.5}}}, {x}, {x}},
          {{"CustomScaleLayer", {{"scale", 0.5}}}, {x, y}, {step_values({3.5, 11, 5, 10, 20, 34})}}};
}

}  // namespace

Rows core_rows() {
  Rows rows = activation_rows();
  for (const Rows& more : {other_normalization_rows(), other_dense_rows()})
    rows.insert(rows.end(), more.begin(), more.end());
  for (const Row& row : stepwise_rows()) rows.insert(rows.end(), {row.open({1}, {1}), row.keeping({0, 2})});

  const Array x = gapped_steps();
  const Array logarithms = mapped(step_values({1, 2, 3, 2, 4, 4}), [](double v) { return std::log(v); });
  const auto shares = [](const std::vector<double>& parts, double whole) {
    return mapped(step_values(parts), [&](double v) { return v / whole; });
  };
  const Array three = counting({3});
  const Array ids = array_of({1, 3}, {2, 0, 1});
  const Row embedding{{"Embedding", {{"input_dim", 3}, {"output_dim", 2}}},
                      {ids},
                      {step_values({5, 6, 1, 2, 3, 4})},
                      {{"embeddings", counting({3, 2})}}};
  Row masking_embedding = embedding.keeping({0, 2});
  masking_embedding.layer.settings.emplace("mask_zero", true);
  masking_embedding.masked_inputs = 0;
  const Row masking{
      {"Masking", {{"mask_value", 3}}}, {step_values({3, 1, 0, 0, 3, 3})}, {step_values({3, 1, 0, 0, 0, 0})}};
  const Array tokens = array_of({2, 2}, {2, 2, 0, 1});
  const auto encoding = [](const char* mode) {
    return Spec{"CategoryEncoding", {{"num_tokens", 3}, {"output_mode", mode}}};
  };
  const Array image = counting({1, 2, 2, 2});
  const Array volume = counting({1, 2, 2, 2, 2});
  rows.insert(rows.end(),
              {{{"Dense", {{"units", 1}, {"activation", "relu"}}},
                {counting({2, 2})},
                {array_of({2, 1}, {0, 6})},
                {{"kernel", counting({2, 1})}, {"bias", array_of({1}, {-5})}}},
               embedding.open({1}, {1}),
               embedding.with_int_inputs(),
               masking_embedding,
               masking.open({1}, {1}),
               masking.keeping({0, 1}),
               {{"ReLU"}, {x}, {step_values({0, 1, 0, 0, 3, 7})}},
               {{"ELU"}, {x}, {step_values({std::expm1(-2), 1, 0, 0, 3, 7})}},
               {{"PReLU"},
                {step_values({-1, -1, 1, -1, -1, 1})},
                {step_values({-1, -2, 1, -4, -5, 1})},
                {{"alpha", counting({3, 2})}}},
               Row{{"Softmax"}, {logarithms}, {shares({10, 20, 18, 12, 15, 15}, 30)}}.open({1}, {1}),
               Row{{"Softmax", {{"axis", 1}}}, {logarithms}, {shares({1, 2, 3, 2, 4, 4}, 8)}}.open({1}, {1}),
               {{"Softmax", {{"axis", {1, 2}}}}, {logarithms}, {shares({1, 2, 3, 2, 4, 4}, 16)}},
               {{"BatchNormalization", {{"axis", 1}, {"epsilon", 0}, {"center", false}}},
                {x},
                {step_values({-3, 0, -2, -2, 0, 3})},
                {{"gamma", three}, {"moving_mean", three}, {"moving_variance", array_of({3}, {1, 4, 16})}}},
               batch_statistics_row(array_of({2, 2}, {1, 8, 5, 2}), array_of({2, 2}, {-1, 1, 1, -1})),
               {{"LayerNormalization", {{"axis", {1, 2}}, {"epsilon", 0}, {"center", false}}},
                {step_values({1, 1, 1, 5, 5, 5})},
                {step_values({-1, -2, -3, 4, 5, 6})},
                {{"gamma", counting({3, 2})}}},
               {{"Normalization", {{"axis", 1}, {"mean", {1, 2, 3}}, {"variance", 4}}},
                {x},
                {step_values({-1.5, 0, -1, -1, 0, 2})}},
               Row{encoding("count"), {tokens}, {array_of({2, 3}, {0, 0, 2, 1, 1, 0})}}.open({1}, {}),
               Row{encoding("multi_hot"), {tokens}, {array_of({2, 3}, {0, 0, 1, 1, 1, 0})}}.with_int_inputs(),
               {encoding("one_hot"), {array_of({2, 1}, {2, 0})}, {array_of({2, 3}, {0, 0, 1, 1, 0, 0})}},
               {{"SpatialDropout2D", {{"rate", 0.5}}}, {image}, {image}},
               {{"SpatialDropout3D", {{"rate", 0.5}}}, {volume}, {volume}}});
  return rows;
}

TEST_CASE("dense layers, activations and normalisations give their known values", "[model][layer-kinds]") {
  check_rows(core_rows());
}

TEST_CASE("masked steps do not count in the statistics of a batch", "[model][layer-kinds]") {
  check_rows(
      {batch_statistics_row(step_values({1, 8, 0, 0, 5, 2}), step_values({-1, 1, -1.5, -5.0 / 3, 1, -1})).masked()});
}

TEST_CASE("Keras 2's batch normalisation of images moves towards the unbiased variance", "[model][layer-kinds]") {
  for (const bool is_fused : {false, true}) {
    const Layer layer{"BatchNormalization", {{"momentum", 0}, {"fused", is_fused}}};
    const Model model = sequential(gpu(), {.shape = Shape{-1, 2, 1, 1}}, {layer});
    model(uploaded(array_of({1, 2, 1, 1}, {1, 5})), {.training = true});
    CHECK(matches(model.variables().back().value(), array_of({1}, {is_fused ? 8.0 : 4.0})));
  }
}

TEST_CASE("with LoRA, the factors and the bias train, and the kernel does not", "[model][layer-kinds]") {
  const Layer layer{"Dense", {{"name", "y"}, {"units", 2}, {"lora_rank", 1}}};
  std::vector<std::string> names;
  for (const Variable& weight : sequential(gpu(), {.shape = Shape{-1, 2}}, {layer}).trainable_variables()) {
    names.push_back(weight.name());
  }
  CHECK(names == std::vector<std::string>{"y/lora_kernel_a", "y/lora_kernel_b", "y/bias"});
}

TEST_CASE("each kind of dropout drops together the values that it should", "[model][layer-kinds]") {
  const auto check_drops = [](const char* kind, LayerSettings settings, const Shape& shape, const Index& together) {
    CAPTURE(kind, shape);
    settings.emplace("rate", 0.75);
    const Array y = noise_of(Layer{kind, settings}, shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool is_uniform = picked(y, shape, [&](Index& at) { at[axis] = 0; }).values == y.values;
      CHECK(is_uniform == (std::ranges::count(together, axis) == 1));
    }
    CHECK(std::ranges::count(y.values, 0) + std::ranges::count(y.values, 4) == shape.elements());
    CHECK(mean_and_variance(y).first == Approx(1).margin(0.5));
  };
  const LayerSettings first{{"data_format", "channels_first"}};
  check_drops("Dropout", {}, {2, 2, 100}, {});
  check_drops("Dropout", {{"noise_shape", {1, -1, 100}}}, {2, 2, 100}, {0});
  check_drops("SpatialDropout1D", {}, {2, 2, 100}, {1});
  check_drops("SpatialDropout2D", {}, {2, 2, 2, 100}, {1, 2});
  check_drops("SpatialDropout2D", first, {2, 100, 2, 2}, {2, 3});
  check_drops("SpatialDropout3D", {}, {2, 2, 2, 2, 100}, {1, 2, 3});
  check_drops("SpatialDropout3D", first, {2, 100, 2, 2, 2}, {2, 3, 4});
}

TEST_CASE("noise layers have their mean and variance in training", "[model][layer-kinds]") {
  const auto check_moments = [](const Layer& layer, double input, double mean, double variance) {
    const auto moments = mean_and_variance(noise_of(layer, {1, 4000}, input));
    CHECK(moments.first == Approx(mean).margin(4 * std::sqrt(variance / 4000)));
    CHECK(moments.second == Approx(variance).epsilon(0.12));
  };
  check_moments(Layer{"GaussianNoise", {{"stddev", 3}}}, 2, 2, 9);
  check_moments(Layer{"GaussianDropout", {{"rate", 0.2}}}, 2, 2, 1);
  // A quarter of the values become SELU's limit. The scale and shift are those that keep a unit normal's moments.
  const double limit = -1.7580993;
  const double scale = 1 / std::sqrt(0.75 * (1 + 0.25 * limit * limit));
  check_moments(Layer{"AlphaDropout", {{"rate", 0.25}}}, 2, scale * 1.5,
                std::pow(scale * (2 - limit), 2) * 0.25 * 0.75);
}

TEST_CASE("a random stretch changes its one axis in training", "[model][layer-kinds]") {
  const LayerSettings doubling{{"factor", {1, 1}}};
  CHECK(noise_of(Layer{"RandomHeight", doubling}, {1, 2, 2, 1}).shape == Shape{1, 4, 2, 1});
  const Array wide = noise_of(Layer{"RandomWidth", doubling}, {1, 2, 2, 1}, 3);
  CHECK(matches(uploaded(wide), Array{Shape{1, 2, 4, 1}, 3}));
}

}  // namespace fragflow::test::layer_kinds
