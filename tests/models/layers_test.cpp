#include <cmath>
#include <set>

#include "base/shapes.h"
#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"

namespace fragflow::test {
namespace {

using Catch::Contains;

Model one_layer(const Shape& shape, const Layer& layer) {
  return sequential(gpu(), {"x", DType::float32, shape}, {layer});
}

/// A layers model as text, with the weights of `dense_model_text`.
struct LayersText : ModelText {
  LayersText(std::string_view kernel, std::string_view bias) {
    store<float>(kernel, R"("shape":[2,3],"dtype":"float32")", {1, 2, 3, 4, 5, 6});
    store<float>(bias, R"("shape":[3],"dtype":"float32")", {0.5F, -20, 1});
  }

  /// A Functional model from x to y, in Keras 2's form.
  void set_layers(std::string_view layers) {
    topology = fmt::format(R"({{"class_name":"Model","config":{{"input_layers":[["x",0,0]],"output_layers":[["y",0,0]],
      "layers":[{{"class_name":"InputLayer","name":"x","config":{{"batch_input_shape":[null,2]}}}},{}]}}}})",
                           layers);
  }

  static std::string layer(std::string_view kind, std::string_view name, std::string_view config,
                           std::string_view input) {
    return fmt::format(R"({{"class_name":"{}","name":"{}","config":{{{}}},"inbound_nodes":[[["{}",0,0,{{}}]]]}})", kind,
                       name, config, input);
  }
};

}  // namespace

TEST_CASE("a model built in C++ equals its ops, and its summary lists its layers", "[model][layers]") {
  const Symbol image{{"image", DType::float32, Shape{-1, -1, -1, 2}}};
  const Layer shared{
      "Conv2D", {{"name", "conv"}, {"filters", 2}, {"kernel_size", 3}, {"padding", "same"}, {"activation", "relu"}}};
  const Symbol pooled = Layer{"GlobalAveragePooling2D"}(Layer{"Add"}({image, shared(shared(image))}));
  const Model model = functional(gpu(), {image}, {Layer{"Dense", {{"units", 3}, {"use_bias", false}}}(pooled)});
  const std::vector<Variable> weights = model.variables();
  REQUIRE(weights.size() == 3);
  CHECK(weights[1].name() == "conv/bias");
  weights[1].assign(random_floats({2}, 1));

  const Tensor x = random_floats({2, 5, 4, 2}, 2);
  const auto conv = [&](const Tensor& in) {
    return relu(conv2d(in, weights[0], {.pad = Padding::same()}) + weights[1]);
  };
  const Tensor expected = matmul(mean(x + conv(conv(x)), {1, 2}), weights[2]);
  CHECK(model.prepare({x.shape()}) == std::vector{Shape{2, 3}});
  const Statistics work = work_done_by([&] { model(x); });
  CHECK(work.programs_compiled + work.readbacks + work.uploads == 0);
  CHECK(all_close(model(x), expected));
  const std::int64_t textures = gpu().statistics().textures_created;
  for (int run = 0; run < 20; ++run) model(x);
  CHECK(gpu().statistics().textures_created == textures);
  CHECK_THAT(model.summary(), Contains("dense  float32 [-1,3]") && Contains("38  image") && Contains("shared  conv") &&
                                  Contains("Parameters: 44 (44 trainable)"));
}

TEST_CASE("a stateful layer goes on from its last run until it is reset", "[model][layers]") {
  const Model sums =
      one_layer({1, -1, 1}, Layer{"SimpleRNN", {{"units", 1}, {"stateful", true}, {"activation", "linear"}}});
  for (const Variable& weight : sums.trainable_variables()) weight.assign(ones_like(weight));
  const Tensor x = gpu().tensor({1, 2, 1}, {1.0F, 2.0F});
  CHECK(matches(sums(x), {1, 1}, {5}));
  CHECK(matches(sums(x), {1, 1}, {10}));
  sums.reset_states();
  CHECK(matches(sums(x), {1, 1}, {5}));
}

TEST_CASE("batch normalisation uses the batch only in training, and only if it is not frozen", "[model][layers]") {
  const Model model = one_layer({-1, 1}, Layer{"BatchNormalization", {{"momentum", 0.5}, {"epsilon", 0}}});
  const Tensor x = gpu().tensor({2, 1}, {1.0F, 7.0F});
  CHECK(matches(model(x), {2, 1}, {1, 7}));
  CHECK(matches(model(x, {.training = true}), {2, 1}, {-1, 1}));
  // The moving mean is now 2, and the moving variance 5.
  const std::vector<double> moved{-1 / std::sqrt(5), 5 / std::sqrt(5)};
  CHECK(matches(model(x), {2, 1}, moved));
  model.set_trainable(false);
  CHECK(matches(model(x, {.training = true}), {2, 1}, moved));
  CHECK(matches(model(x), {2, 1}, moved));
}

TEST_CASE("dropout acts only in training, with a new mask each time", "[model][layers]") {
  const Model model = one_layer({-1, 4000}, Layer{"Dropout", {{"rate", 0.75}}});
  const Tensor x = gpu().tensor({1, 4000}, std::vector<float>(4000, 1));
  gpu().set_seed(1);
  const std::vector<float> dropped = model(x, {.training = true}).to_vector();
  CHECK(std::ranges::count(dropped, 0) == Approx(3000).margin(120));
  CHECK(std::ranges::count(dropped, 0) + std::ranges::count(dropped, 4) == 4000);
  CHECK(model(x, {.training = true}).to_vector() != dropped);
  CHECK(model(x).to_vector() == x.to_vector());
}

TEST_CASE("a random stretch draws a new size in each run, which later layers follow", "[model][layers]") {
  const Model model =
      sequential(gpu(), {.shape = Shape{-1, 20, 1, 1}}, {Layer{"RandomHeight", {{"factor", 0.5}}}, Layer{"Flatten"}});
  const Tensor x = gpu().ones({1, 20, 1, 1});
  gpu().set_seed(1);
  std::set<int> heights;
  for (int run = 0; run < 8; ++run) heights.insert(model(x, {.training = true}).shape()[1]);
  CHECK(heights.size() > 2);
  CHECK(model(x).shape() == Shape{1, 20});
}

TEST_CASE("a bias, a batch normalisation and an activation add no draw to a product", "[model][layers]") {
  const auto [kind, shape] = GENERATE(table<std::string, Shape>(
      {{"Dense", {2, 4}}, {"Conv2D", {2, 5, 5, 4}}, {"Conv2DTranspose", {2, 5, 5, 4}}, {"Conv1D", {2, 5, 4}}}));
  CAPTURE(kind);
  const auto draws_of = [&, &shape = shape](const std::vector<Layer>& layers) {
    const Model model = sequential(gpu(), {.shape = with_length(shape, 0, -1)}, layers);
    const Tensor x = random_floats(shape, 1);
    model(x);
    return work_done_by([&] { model(x); }).draws;
  };
  LayerSettings bare =
      kind == "Dense" ? LayerSettings{{"units", 4}} : LayerSettings{{"filters", 4}, {"kernel_size", 3}};
  LayerSettings full = bare;
  bare.emplace("use_bias", false);
  full.emplace("activation", "swish");
  std::vector layers{Layer{kind, full}};
  // A sequence's row is squeezed away between the layers.
  if (kind != "Conv1D") layers.insert(layers.end(), {Layer{"BatchNormalization"}, Layer{"ReLU"}});
  CHECK(draws_of(layers) == draws_of({Layer{kind, bare}}));
}

TEST_CASE("new and loaded weights keep 32 bits in half precision", "[model][layers]") {
  BackendOptions halved = test::options();
  halved.precision = Precision::half;
  const Backend half{halved};
  const Layer dense{"Dense", {{"units", 100}, {"bias_initializer", "constant"}, {"bias_initializer.value", 0.1}}};
  const Model model = sequential(half, {.shape = Shape{-1, 1}}, {dense});
  const TemporaryFolder folder;
  model.save(folder.path());
  for (const Model& each : {model, Model::load(half, folder.path())}) {
    CHECK(each.variables()[1].value().to_vector() == std::vector<float>(100, 0.1F));
  }
}

TEST_CASE("wrong layers are refused when the model is put together", "[model][layers]") {
  const auto refused = [](const Layer& layer, const std::vector<std::string>& fragments) {
    return refuses([&] { one_layer({-1, 2}, layer); }, fragments);
  };
  CHECK(refused(Layer{"Dense"}, {"layer dense (Dense)", "units is missing"}));
  CHECK(refused(Layer{"Dense", {{"units", 2}, {"activaton", "relu"}}}, {"no use for the setting activaton"}));
  CHECK(refused(Layer{"Dropout", {{"rate", 1}}}, {"rate is 1, expected"}));
  CHECK(refused(Layer{"Conv2D", {{"filters", 1}, {"kernel_size", 1}}}, {"[-1,2]", "expected 4 axes"}));
  CHECK(refused(Layer{"Reshape", {{"target_shape", {3}}}}, {"[-1,2] does not fit the shape [3]"}));
}

TEST_CASE("the longest chain of layers fits a small stack, and a longer one is refused", "[model][layers]") {
  const Symbol input{{.shape = Shape{-1, 1}}};
  const Layer same{"Activation", {{"activation", "linear"}}};
  Symbol last = input;
  for (int n = 0; n < 4096; ++n) last = same(last);
  CHECK(refuses([&] { same(last); }, {"chain", "4096"}, ErrorCode::resource_exhausted));
  CHECK(matches(functional(gpu(), {input}, {last})(gpu().ones({1, 1})), {1, 1}, {1}));
}

TEST_CASE("a layers model loads in the forms of Keras 2", "[model][layers]") {
  LayersText text{"d/kernel", "d/bias"};
  const std::string sequence =
      R"("layers":[{"class_name":"Dense","config":{"name":"d","units":3,"batch_input_shape":[null,2]}},
                                            {"class_name":"ReLU","config":{"name":"r","max_value":null}}])";
  SECTION("sequential") {
    text.topology = R"({"model_config":{"class_name":"Sequential","config":{)" + sequence + "}}}";
    CHECK(text.load().inputs().at(0).name == "d_input");
  }
  SECTION("nested") { text.set_layers(LayersText::layer("Sequential", "y", sequence, "x")); }
  CHECK(text.load().format() == ModelFormat::layers);
  CHECK(runs_as_dense_model(text.load()));
}

TEST_CASE("a layers model loads in the forms of Keras 3", "[model][layers]") {
  const LayersText from_h5{"scores/kernel", "scores/bias"};
  const LayersText from_keras{"layers/dense/vars/0", "layers/dense/vars/1"};
  LayersText text = GENERATE(true, false) ? from_h5 : from_keras;
  text.topology = R"({"keras_version":"3.1.0","model_config":{"class_name":"Functional","config":{
    "input_layers":["x",0,0],"output_layers":["scores",0,0],"layers":[
      {"class_name":"InputLayer","name":"x","config":{"batch_shape":[null,2],"dtype":"float32"},"inbound_nodes":[]},
      {"class_name":"Dense","name":"scores",
       "config":{"units":3,"activation":"hard_sigmoid","dtype":{"class_name":"DTypePolicy","config":{"name":"float32"}}},
       "inbound_nodes":[{"args":[{"class_name":"__keras_tensor__","config":{"keras_history":["x",0,0]}}],"kwargs":{}}]}]}}})";
  // Keras 3 gives this activation a slope of 1/6, and not 0.2.
  CHECK(matches(text.load()(gpu().tensor({1, 2}, {0.5F, 0.0F})), {1, 3}, {0.5 + 1.0 / 6, 0, 0.5 + 2.5 / 6}));
}

TEST_CASE("each kind of bad layers file is refused with its name and the cause", "[model][layers]") {
  const auto refused = [](const std::string& layers, const std::vector<std::string>& fragments,
                          ErrorCode code = ErrorCode::invalid_argument) {
    LayersText text{"y/kernel", "y/bias"};
    text.set_layers(layers);
    return file_is_refused(text, fragments, code);
  };
  const auto layer = LayersText::layer;
  CHECK(refused(layer("Lambda", "a", "", "x") + "," + layer("Oracle", "y", "", "a"),
                {"Lambda (layer a), Oracle (layer y)"}, ErrorCode::unimplemented));
  CHECK(refused(layer("Dense", "y", R"("units":4)", "x"), {"y/kernel has shape [2,3], expected [2,4]"}));
  CHECK(refused(layer("Dense", "y", R"("units":"many")", "x"), {"layer y (Dense)", "units is many"}));
  CHECK(refused(layer("Dense", "y", R"("units":3,"use_bias":false)", "x"), {"y/bias belongs to no layer"}));
  CHECK(refused(layer("PReLU", "y", "", "x"), {"y/alpha is missing"}));
  CHECK(refused(layer("ReLU", "a", "", "y") + "," + layer("ReLU", "y", "", "a"), {"part of a cycle"}));
  CHECK(refused(layer("ReLU", "y", "", "nowhere"), {"nowhere, which is no layer"}));
  CHECK(refused(layer("Dense", "y", R"("units":2000000000)", "x"), {"layer y", "[2,2000000000]"},
                ErrorCode::resource_exhausted));
  std::string nested = R"({"class_name":"ReLU","config":{}})";
  for (int level = 0; level < 20; ++level)
    nested = fmt::format(R"({{"class_name":"TimeDistributed","config":{{"layer":{}}}}})", nested);
  CHECK(refused(nested, {"limit of 16"}, ErrorCode::resource_exhausted));
}

}  // namespace fragflow::test
