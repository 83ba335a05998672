#include <cstdlib>

#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"
#include "tools/batch/request.h"

namespace fragflow::test {
namespace {

struct SavedExample {
  std::string name;
  Model model;
  Tensor input;
};

SavedExample built_example(const std::string& name, const Shape& shape, const std::vector<Layer>& layers) {
  const Model model = sequential(gpu(), {"x", DType::float32, shape}, layers);
  std::uint32_t seed = 0;
  for (const Variable& weight : model.variables()) {
    const bool is_variance = weight.name().ends_with("variance");
    weight.assign(random_floats(weight.value().shape(), ++seed, is_variance ? 0.5F : -0.7F, 0.7F));
  }
  return {name, model, random_floats(shape, 0)};
}

/// A graph model whose weights have been trained together with a new head of layers.
SavedExample fine_tuned_example() {
  gpu().set_seed(1);
  const Model model = dense_model_text().load().then(
      sequential(gpu(), {.shape = Shape{-1, 3}},
                 {Layer{"BatchNormalization"}, Layer{"Dropout", {{"rate", 0.1}}}, Layer{"Dense", {{"units", 1}}}}));
  model.set_trainable(true);
  const Dataset data =
      array_dataset({{{2, 2}, std::vector<float>{0.1F, 0, 0, 0.2F}}}, {{{2, 1}, std::vector<float>{3, 4}}});
  fit(model, data,
      {.losses = {mean_squared_error}, .epochs = 2, .optimizer = SGD{{.learning_rate = 0.01}}, .progress = nullptr});
  return {"fine-tuned", model, random_floats({2, 2}, 0)};
}

/// A loop in TensorFlow 1's form, from one array to another. A row that it has read is read again after it.
SavedExample framed_loop_example() {
  TestGraph g;
  const Attrs floats{{"dtype", DType::float32}, {"clear_after_read", false}};
  const auto enter = [&](Edge value) { return g.add("Enter", {value}, {{"frame_name", std::string{"loop"}}}); };
  const Edge from = g.add("TensorArrayV3", {g.scalar(3)}, floats);
  const Edge to = g.add("TensorArrayV3", {g.scalar(3)}, floats);
  const Edge rows = g.list({0, 1, 2});
  const Edge filled = g.add("TensorArrayScatterV3", {from, rows, g.floats(), {from.node, 1}});

  const Edges merges{g.add("Merge", {enter(g.scalar(0))}), g.add("Merge", {enter({to.node, 1})})};
  const Edge goes_on = g.add("LoopCond", {g.add("Less", {merges[0], enter(g.scalar(3))})});
  const Edge index{g.add("Switch", {merges[0], goes_on}).node, 1};
  const Edge flow{g.add("Switch", {merges[1], goes_on}).node, 1};
  const Edge row = g.add("TensorArrayReadV3", {enter(from), index, enter(filled)}, floats);
  const Edge product = g.add("Mul", {row, enter(g.weight(random_floats({2}, 1)))});
  const Edges next{g.add("AddV2", {index, g.scalar(1)}),
                   g.add("TensorArrayWriteV3", {enter(to), index, product, flow})};
  for (const int i : {0, 1}) {
    const Edge back = g.add("NextIteration", {next[i]});
    g.main.nodes[merges[i].node].inputs.push_back(back);
  }

  const Edge products = g.add("TensorArrayGatherV3", {to, rows, g.add("Exit", {{flow.node, 0}})}, floats);
  const Edge last = g.add("Sub", {g.add("Exit", {{index.node, 0}}), g.scalar(1)});
  const Edge again = g.add("TensorArrayReadV3", {from, last, filled}, floats);
  return {"framed-loop", g.model({g.add("Sub", {products, again})}), random_floats({3, 2}, 0)};
}

std::vector<SavedExample> saved_examples() {
  const Layer gru{"GRU", {{"units", 2}, {"return_sequences", true}}};
  return {fine_tuned_example(), framed_loop_example(),
          built_example(
              "convolutional", {2, 5, 4, 3},
              {Layer{"Conv2D", {{"filters", 4}, {"kernel_size", {3, 2}}, {"strides", 2}}}, Layer{"BatchNormalization"},
               Layer{"ReLU"}, Layer{"Flatten"}, Layer{"Dense", {{"units", 3}, {"kernel_regularizer", "l2"}}}}),
          built_example(
              "recurrent", {2, 3, 2},
              {Layer{"Bidirectional", {}, {gru}}, Layer{"TimeDistributed", {}, {Layer{"Dense", {{"units", 1}}}}}}),
          // TensorFlow.js's layers lack causal padding, so these go as a graph.
          built_example("causal", {2, 3, 2},
                        {Layer{"Conv1D", {{"filters", 2}, {"kernel_size", 2}, {"padding", "causal"}}}, gru})};
}

/// Layers that no conformance case has, for which TensorFlow.js is thus the only second opinion.
std::vector<SavedExample> rare_layer_examples() {
  const auto windowed = [](const char* kind, LayerSettings settings) {
    settings.insert({{"filters", 2}, {"kernel_size", 2}});
    return Layer{kind, settings};
  };
  const Layer lstm{"LSTM", {{"units", 2}, {"return_sequences", true}}};
  return {built_example("conv-lstm", {2, 3, 4, 3, 2}, {windowed("ConvLSTM2D", {{"return_sequences", true}})}),
          built_example("conv3d-transpose", {1, 2, 3, 2, 3}, {windowed("Conv3DTranspose", {{"strides", 2}})}),
          built_example("conv1d-transpose", {2, 3, 2},
                        {windowed("Conv1DTranspose", {{"strides", 2}}), windowed("SeparableConv1D", {})}),
          built_example("dilated-transpose", {1, 3, 2, 2}, {windowed("Conv2DTranspose", {{"dilation_rate", 2}})}),
          built_example("groups", {1, 4, 4, 4}, {windowed("Conv2D", {{"groups", 2}})}),
          built_example("dilated-depthwise", {1, 6, 5, 2},
                        {Layer{"DepthwiseConv2D", {{"kernel_size", 2}, {"dilation_rate", 2}}}}),
          built_example(
              "volume", {1, 2, 3, 2, 2},
              {Layer{"ZeroPadding3D"}, Layer{"UpSampling3D"}, Layer{"Cropping3D"}, Layer{"GlobalAveragePooling3D"}}),
          built_example("resizing", {1, 5, 6, 3},
                        {Layer{"Resizing", {{"height", 7}, {"width", 4}}},
                         Layer{"CenterCrop", {{"height", 4}, {"width", 3}}}, Layer{"RandomWidth", {{"factor", 0.2}}}}),
          built_example("categories", {2, 5},
                        {Layer{"Rescaling", {{"scale", 2}, {"offset", 2}}},
                         Layer{"CategoryEncoding", {{"num_tokens", 4}, {"output_mode", "count"}}}}),
          built_example("one-hot", {2, 1},
                        {Layer{"Rescaling", {{"scale", 2}, {"offset", 2}}},
                         Layer{"CategoryEncoding", {{"num_tokens", 4}, {"output_mode", "one_hot"}}}}),
          built_example("masking", {2, 6, 1}, {Layer{"ReLU"}, Layer{"Masking"}, lstm}),
          built_example(
              "masked-both-ways", {2, 6, 1},
              {Layer{"ReLU"}, Layer{"Masking"}, Layer{"Bidirectional", {}, {lstm}}, Layer{"GlobalAveragePooling1D"}}),
          built_example("cells", {2, 3, 2}, {Layer{"RNN", {}, {Layer{"GRUCell", {{"units", 2}}}}}, Layer{"Softmax"}})};
}

}  // namespace

TEST_CASE("a saved model loads again as it was", "[model][saving]") {
  const TemporaryFolder folder;
  for (const auto& [name, model, input] : saved_examples()) {
    CAPTURE(name);
    model.set_trainable(false, model.variables()[0].name().substr(0, 1));
    model.save(folder / name);
    const Model loaded = Model::load(gpu(), folder / name);
    CHECK(loaded.format() == model.format());
    CHECK(loaded.outputs().at(0).name == model.outputs().at(0).name);
    CHECK(all_close(loaded(input), model(input)));
    if (model.format() == ModelFormat::layers) CHECK(loaded.summary() == model.summary());
  }
}

TEST_CASE("a graph model with a head of layers trains the same weights after a save", "[model][saving]") {
  const Layer convolution{"Conv1D", {{"filters", 2}, {"kernel_size", 2}}};
  const Model model = dense_model_text().load().then(
      sequential(gpu(), {.shape = Shape{-1, 3}},
                 {Layer{"RepeatVector", {{"n", 2}}}, convolution,
                  Layer{"Conv1DTranspose", {{"filters", 2}, {"kernel_size", 2}}}, Layer{"Dense", {{"units", 1}}}}));
  const TemporaryFolder folder;
  model.save(folder / "model");
  const auto trained = [](const Model& each) {
    each.set_trainable(true);
    std::vector<Shape> shapes;
    for (const Variable& variable : each.trainable_variables()) shapes.push_back(variable.value().shape());
    return shapes;
  };
  CHECK(trained(model).size() == 8);
  CHECK(trained(Model::load(gpu(), folder / "model")) == trained(model));
}

TEST_CASE("a checkpoint tells a head's variables from those of the same name in its base", "[model][saving]") {
  const auto part = [] { return sequential(gpu(), {.shape = Shape{-1, 3}}, {Layer{"Dense", {{"units", 3}}}}); };
  const Model saved = part().then(part());
  const Model resumed = part().then(part());
  const TemporaryFolder folder;
  save_checkpoint(folder / "run.safetensors", saved.variables());
  load_checkpoint(folder / "run.safetensors", resumed.variables());
  const Tensor x = random_floats({2, 3}, 1);
  CHECK(all_close(resumed(x), saved(x)));
}

TEST_CASE("the models that version 1 saved still load", "[model][saving]") {
  const std::string name = GENERATE("graph", "layers", "layers_as_graph");
  const Model model = Model::load(gpu(), source_dir() / "tests/models/data" / (name + "_v1.json"));
  CHECK(model.format() == (name == "graph" ? ModelFormat::graph : ModelFormat::layers));
  CHECK(runs_as_dense_model(model));
}

// .ci/round-trip has TensorFlow.js run what this writes.
TEST_CASE("models are saved for TensorFlow.js", "[.round-trip]") {
  const char* given = std::getenv("FRAGFLOW_ROUND_TRIP");
  REQUIRE(given != nullptr);
  const std::filesystem::path folder = given;
  const std::filesystem::recursive_directory_iterator entries{folder};
  for (const std::filesystem::path& file : std::vector<std::filesystem::path>(begin(entries), end(entries))) {
    if (file.extension() == ".json") CHECK_NOTHROW(Model::load(gpu(), file).save(file));
  }
  std::vector<SavedExample> examples = saved_examples();
  for (const SavedExample& example : rare_layer_examples()) examples.push_back(example);
  std::string cases;
  for (const auto& [name, model, input] : examples) {
    model.save(folder / name);
    cases +=
        fmt::format(R"({{"id":"built/{0}","model":"{0}/model.json","inputs":{{"x":{1}}},)"
                    R"("expect":{{"outputs":{{"{2}":{3}}}}},"tolerance":{{"rtol":1e-4,"atol":1e-5}}}})"
                    "\n",
                    name, tools::tensor_to_json(input), model.outputs()[0].name, tools::tensor_to_json(model(input)));
  }
  write_file(folder / "built.jsonl", cases);
}

}  // namespace fragflow::test
