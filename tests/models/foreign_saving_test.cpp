#include <nlohmann/json.hpp>

#include "runtime/files/file.h"
#include "tests/models/foreign_models.h"

namespace fragflow::test {
namespace {

std::vector<std::string> names_of_variables(const std::vector<Variable>& variables) {
  std::vector<std::string> names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

Model dense_head(int inputs) {
  return sequential(gpu(), {.name = "in", .shape = Shape{-1, inputs}},
                    {Layer{"Dense", {{"name", "head"}, {"units", 2}}}});
}

void train_a_little(const Model& model, const Tensor& x) {
  const Array before{model(x)};
  SGD{{.learning_rate = 0.1}}.minimize([&] { return sum(square(model(x) - 1)); }, model.trainable_variables());
  REQUIRE(!matches(model(x), before));
}

/// Saves it over an older self, and checks all that must come back.
Model check_saves_and_loads(const Model& model, const Tensor& x) {
  const TemporaryFolder folder;
  load_from_memory(tflite_counter()).save(folder / "m");
  model.save(folder / "m");
  CHECK(std::distance(std::filesystem::directory_iterator{folder / "m"}, {}) == 2);
  Model loaded = Model::load(gpu(), folder / "m");
  CHECK(matches(loaded(x), Array{model(x)}));
  CHECK(loaded.format() == model.format());
  CHECK(loaded.summary() == model.summary());
  CHECK(loaded.nodes() == model.nodes());
  CHECK(names_of_variables(loaded.variables()) == names_of_variables(model.variables()));
  CHECK(names_of_variables(loaded.trainable_variables()) == names_of_variables(model.trainable_variables()));
  CHECK(loaded.labels(model.outputs()[0].name) == model.labels(model.outputs()[0].name));
  return loaded;
}

TEST_CASE("an ONNX model is cut, given a head, trained, saved and loaded", "[loading]") {
  const Model base = load_from_memory(onnx_classifier());
  CHECK(base.cut({"features:0"}).outputs()[0].name == "features:0");
  CHECK(base.trainable_variables().empty());
  const Tensor x = random_floats({2, 3, 6, 6}, 3);
  const Model model = base.cut({"pooled"}).then(dense_head(2));
  model.set_trainable(true, "conv.weight");
  train_a_little(model, x);

  // What was trained before the load is still saved after it.
  const Model loaded = check_saves_and_loads(model, x);
  loaded.set_trainable(false, "conv.weight");
  train_a_little(loaded, x);
  check_saves_and_loads(loaded, x);
  check_saves_and_loads(base, x);
}

TEST_CASE("a TensorFlow Lite model saves with its labels and its signatures' weights", "[loading][zip]") {
  const Model model = load_from_memory(tflite_classifier());
  const Tensor image = random_floats({1, 2, 2, 3}, 4);
  const Tensor pair = random_floats({1, 2}, 5);
  const Model other = model.signature("other");
  other.set_trainable(true);
  train_a_little(other, pair);
  check_saves_and_loads(other, pair);
  CHECK(matches(check_saves_and_loads(model, image).signature("other")(pair), Array{other(pair)}));

  const Model front = sequential(gpu(), {.name = "in", .shape = Shape{-1, 2, 2, 3}}, {Layer{"Dense", {{"units", 3}}}});
  CHECK(check_saves_and_loads(front.then(model), image).labels("t4").size() == 3);
}

TEST_CASE("a model that is its own head shares its variables again after a load", "[loading]") {
  const Model once = load_from_memory(OnnxBuilder{}
                                          .input("x")
                                          .initializer(onnx_floats("w", random_floats({2, 2}, 6)))
                                          .node("MatMul", {"x", "w"}, {"y"})
                                          .output("y")
                                          .bytes());
  const Model twice = once.then(once);
  twice.set_trainable(true);
  const Tensor x = random_floats({1, 2}, 7);
  train_a_little(twice, x);
  CHECK(check_saves_and_loads(twice, x).variables().size() == 1);
}

TEST_CASE("only an ONNX model with its own graph saves as ONNX", "[loading]") {
  const TemporaryFolder folder;
  const Model model = load_from_memory(onnx_classifier());
  const Tensor x = random_floats({2, 3, 6, 6}, 3);
  model.set_trainable(true);
  train_a_little(model, x);
  check_saves_and_loads(model, x).save(folder / "m.onnx");
  CHECK(matches(Model::load(gpu(), folder / "m.onnx")(x), Array{model(x)}));

  for (const Model& other : {model.cut({"pooled"}), dense_head(2), load_from_memory(tflite_counter())}) {
    CHECK(refuses([&] { other.save(folder / "other.onnx"); }, {"other.onnx", "loaded from ONNX", "to a folder"}));
  }
  CHECK(refuses([&] { model.save(folder / "m.tflite"); }, {"m.tflite", "to a folder"}, ErrorCode::unimplemented));
  CHECK(std::distance(std::filesystem::directory_iterator{folder.path()}, {}) == 1);

  const Model fresh = load_from_memory(onnx_classifier());
  save_checkpoint(folder / "c.safetensors", model.variables());
  load_checkpoint(folder / "c.safetensors", fresh.variables());
  CHECK(matches(fresh(x), Array{model(x)}));
}

TEST_CASE("a recipe of version 1 still loads", "[loading]") {
  // A cut of an ONNX file with a changed 1 x 2 filter, a head of layers, and a changed TensorFlow Lite signature.
  const Model model = Model::load(gpu(), source_dir() / "tests/models/data/recipe_v1.json");
  // The filter's rows [1, 2, 3, 4] and [5, 6, 7, 8] give 4321 and 8765. The head swaps them, and [2, -1] weighs them.
  const Tensor x = gpu().tensor({1, 2, 1, 2}, std::vector<float>{1, 10, 100, 1000});
  CHECK(matches(model(x), {1, 1}, {2 * 8765 - 4321}));
  CHECK(names_of_variables(model.trainable_variables()) == std::vector<std::string>{"w", "head/kernel"});
}

TEST_CASE("a damaged saved recipe is refused", "[loading]") {
  const TemporaryFolder folder;
  const Model model = load_from_memory(onnx_classifier()).cut({"pooled"});
  for (const Variable& variable : model.variables()) {
    if (variable.name() == "conv.bias") variable.assign(gpu().zeros({2}));
  }
  model.save(folder / "m.json");
  const nlohmann::json saved = nlohmann::json::parse(read_file(folder / "m.json"));
  CHECK(saved["variables"].size() == 1);
  const auto load_with = [&](const char* place, const nlohmann::json& value) {
    nlohmann::json changed = saved;
    changed[nlohmann::json::json_pointer{place}] = value;
    write_file(folder / "m.json", changed.dump());
    return [&] { Model::load(gpu(), folder / "m.json"); };
  };
  CHECK(refuses(load_with("/version", 2), {"version is 2"}, ErrorCode::unimplemented));
  CHECK(refuses(load_with("/data", "../m.bin"), {"leaves the model's folder"}));
  CHECK(refuses(load_with("/steps/0/bytes/1", UINT64_MAX), {"step 0", "do not lie in the data"}));
  CHECK(refuses(load_with("/steps/1/of/0", 1), {"step 1", "expected an earlier one"}));
  CHECK(refuses(load_with("/variables/conv.bias/shape", nlohmann::json::array({1, 2})), {"conv.bias", "[1,2]", "[2]"}));
  CHECK(refuses(load_with("/variables/absent", saved["variables"]["conv.bias"]), {"no variable", "absent"}));
  for (const char* missing : {"dtype", "shape", "bytes"}) {
    nlohmann::json entry = saved["variables"]["conv.bias"];
    entry.erase(missing);
    CHECK(refuses(load_with("/variables/conv.bias", entry), {"m.json", missing}));
  }
  CHECK(refuses(load_with("/variables/conv.bias", {{"dtype", "int32"}}), {"m.json", "shape"}));
}

}  // namespace
}  // namespace fragflow::test
