#include <limits>

#include "fragflow/fragflow.h"
#include "runtime/graph/staging.h"
#include "tests/models/model_support.h"

namespace fragflow::test {

TEST_CASE("a model loads as Windows saves it, from shards that end inside a value", "[model]") {
  const TemporaryFolder parent;
  const std::filesystem::path folder = parent / "mon modèle";
  ModelText text = dense_model_text();
  text.paths = R"("part 1.bin","poids/é.bin")";
  std::reverse(text.nodes.begin(), text.nodes.end());
  std::string json = "\xEF\xBB\xBF";
  for (const char c : text.json()) json += c == '\n' ? "\r\n" : std::string{c};
  write_file(folder / "model.json", json);
  write_file(folder / "part 1.bin", text.shard.substr(0, 7));
  write_file(folder / "poids/é.bin", text.shard.substr(7));
  CHECK(runs_as_dense_model(Model::load(gpu(), folder)));
}

TEST_CASE("quantised weights are decoded, and strings skipped", "[model]") {
  ModelText text;
  text.store<std::uint8_t>(
      "a", R"("shape":[3],"dtype":"float32","quantization":{"dtype":"uint8","scale":0.5,"min":-1})", {0, 2, 255});
  text.store<char>("message", R"("shape":[],"dtype":"string")", {2, 0, 0, 0, 'h', 'i'});
  text.store<std::uint16_t>("b", R"("shape":[2],"dtype":"float32","quantization":{"dtype":"float16"})",
                            {0x3C00, 0xC100});
  text.store<std::uint16_t>("c", R"("shape":[],"dtype":"int32","quantization":{"dtype":"uint16","scale":2,"min":-5})",
                            {300});
  text.store<std::uint8_t>("d", R"("shape":[2],"dtype":"bool")", {0, 1});
  for (const char* name : {"a", "b", "c", "d"}) text.add(name, "Const");
  text.add("y", "Identity", R"("a")");
  const Tensors values = text.load().run(Tensors{}, {.outputs = {"y", "b", "c", "d"}});
  CHECK(matches(values[0], {3}, {-1, 0, 126.5}));
  CHECK(matches(values[1], {2}, {1, -2.5}));
  CHECK(matches(values[2], {}, {595}));
  CHECK(matches(values[3], {2}, {0, 1}));
}

TEST_CASE("a signature picks the outputs, and its keys are aliases", "[model]") {
  ModelText text = dense_model_text();
  text.add("unused", "Neg", R"("y")");
  const std::string signature = R"("signature":{"inputs":{"in":{"name":"x:0"}},"outputs":{"scores":{"name":"y:0"}}})";
  text.fields = GENERATE(false, true) ? signature + "," : R"("userDefinedMetadata":{)" + signature + "},";
  const Model model = text.load();
  CHECK(runs_as_dense_model(model));
  CHECK(model.outputs().at(0).name == "y");
  CHECK(model.inputs().at(0).shape == Shape{-1, 2});
  CHECK(matches(model.run({{"in", gpu().zeros({1, 2})}}, {.outputs = {"scores"}}).at("scores"), {1, 3}, {0.5, 0, 1}));
}

TEST_CASE("each kind of bad model file is refused with its name and the cause", "[model]") {
  ModelText text = dense_model_text();
  SECTION("missing shard") {
    text.paths = R"("gone.bin")";
    CHECK(file_is_refused(text, {"shard gone.bin", "No such file"}));
    CHECK(refuses([&] { text.load(); }, {"shard gone.bin"}));
  }
  SECTION("short or long shard") {
    text.shard.resize(GENERATE(35, 40));
    CHECK(file_is_refused(text, {"shard weights.bin", std::to_string(text.shard.size()), "36"}));
  }
  SECTION("shard outside the folder") {
    text.paths = GENERATE(R"("../outside.bin")", R"("a/../../outside.bin")", R"("/outside.bin")");
    CHECK(file_is_refused(text, {"outside.bin", "leaves the model's folder"}));
  }
  SECTION("wrong shape") {
    text.nodes[1] = ModelText::node("w", "Const", "", R"("value":{"tensor":{"tensorShape":{"dim":[{"size":"6"}]}}})");
    CHECK(file_is_refused(text, {"node w", "[2,3]", "[6]"}));
  }
  SECTION("negative length") {
    text.store<float>("bad", R"("shape":[-1],"dtype":"float32")", {});
    CHECK(file_is_refused(text, {"weight bad", "[-1]"}));
  }
  SECTION("size past the limit") {
    text.store<float>("huge", R"("shape":[40000,40000],"dtype":"float32")", {});
    CHECK(file_is_refused(text, {"limit"}, ErrorCode::resource_exhausted));
  }
  SECTION("nesting past the limit") {
    text.fields = R"("deep":)" + std::string(200, '[') + std::string(200, ']') + ",";
    CHECK(file_is_refused(text, {"nested deeper"}, ErrorCode::resource_exhausted));
  }
  SECTION("missing weight") {
    text.add("c", "Const");
    CHECK(file_is_refused(text, {"node c", "no weight"}));
  }
  SECTION("cycle") {
    text.add("a", GENERATE("Neg", "Identity", "Merge"), R"("b2")");
    text.add("b2", GENERATE("Neg", "NextIteration"), R"("a")");
    CHECK(file_is_refused(text, {"cycle that is no loop"}));
  }
  SECTION("unknown ops") {
    text.add("a", "Teleport", R"("y")");
    text.add("c", "Alchemy", R"("a")");
    CHECK(file_is_refused(text, {"Alchemy, Teleport"}, ErrorCode::unimplemented));
  }
  SECTION("unknown input") {
    text.add("a", "Neg", R"("nowhere")");
    CHECK(file_is_refused(text, {"node a", "no node nowhere"}));
  }
  SECTION("too few inputs") {
    text.add("a", "Mul", R"("y")");
    CHECK(file_is_refused(text, {"node a (Mul)", "1 inputs", "expected 2"}));
  }
  SECTION("repeated name") {
    text.add("y", "Neg", R"("x")");
    CHECK(file_is_refused(text, {"two nodes are named y"}));
  }
  SECTION("bad attribute") {
    text.add("a", "MaxPool", R"("y")", R"("padding":{"s":"RlVMTA=="})");
    CHECK(file_is_refused(text, {"node a (MaxPool)", "padding is FULL"}));
  }
  SECTION("bad character code") {
    const std::string code = GENERATE("339", "83.5", "1e+30", "-173");
    text.add("a", "MaxPool", R"("y")", R"("padding":{"s":[)" + code + ",65,77,69]}");
    CHECK(file_is_refused(text, {"attribute padding", "code is " + code, "0 to 255"}));
  }
  SECTION("wrong structure") {
    text.nodes.emplace_back(R"({"name":7})");
    CHECK(file_is_refused(text, {"structure of a model"}));
  }
  SECTION("not JSON") {
    text.fields = "oops";
    CHECK(file_is_refused(text, {"bad JSON"}));
  }
}

TEST_CASE("a node that cannot be computed is an error only if it is needed", "[model]") {
  ModelText text = dense_model_text();
  text.add("message", "Const", "", GENERATE(R"("dtype":{"type":"DT_STRING"})", R"("dtype":{"type":7})"));
  text.add("unknown", "Teleport", R"("y","message")");
  text.add("odd", "MaxPool", R"("y")", R"("padding":{"s":"RlVMTA=="})");
  text.add("garbled", "Neg", R"("y")", R"("N":{"i":"many"})");
  text.add("all", "AddN", R"("unknown:3","odd","garbled")");
  CHECK(refuses([&] { text.load(); }, {"lacks: Teleport", "holds strings", "padding is FULL", "attribute N"},
                ErrorCode::unimplemented));
  text.fields = R"("signature":{"outputs":{"y":{"name":"y"}}},)";
  const Model model = text.load();
  CHECK(runs_as_dense_model(model));
  const Tensor x = gpu().zeros({1, 2});
  CHECK(refuses([&] { model(x, {.outputs = {"odd"}}); }, {"node odd (MaxPool)", "padding is FULL"}));
  CHECK(refuses([&] { model(x, {.outputs = {"message"}}); }, {"holds strings"}, ErrorCode::unimplemented));
}

TEST_CASE("the debugging ops check nothing, and random ops follow the backend's seed alone", "[model]") {
  ModelText text;
  text.add("x", "Placeholder");
  text.add("finite", "IsFinite", R"("x")");
  text.add("assert", "Assert", R"("finite","x")");
  text.add("y", "CheckNumerics", R"("x","^assert")");
  const double infinity = std::numeric_limits<double>::infinity();
  CHECK(matches(text.load()(gpu().full({}, infinity)), {}, {infinity}));

  const auto drawn = [](int op_seed, int backend_seed) {
    TestGraph graph;
    const Model model = graph.model({graph.add("RandomUniform", {graph.list({8})}, {{"seed", op_seed}})});
    gpu().set_seed(backend_seed);
    return model.run(Tensors{})[0].to_vector();
  };
  CHECK(drawn(1, 5) == drawn(2, 5));
  CHECK(drawn(1, 5) != drawn(1, 6));
}

TEST_CASE("an input that the converter removed may be given or left out", "[model]") {
  ModelText text = dense_model_text();
  text.fields = R"("signature":{"inputs":{"x":{"name":"x:0"},"mask":{"name":"unused:0"}}},)";
  const Model model = text.load();
  CHECK(runs_as_dense_model(model));
  const Tensor x = gpu().zeros({1, 2});
  CHECK(matches(model.run({{"x", x}, {"mask", x}}).at("y"), {1, 3}, {0.5, 0, 1}));
}

TEST_CASE("an empty shape is a scalar's only in the files of newer TensorFlows", "[model]") {
  const auto load = [](int producer) {
    ModelText text;
    text.topology = fmt::format(R"({{"versions":{{"producer":{}}},"node":[{},{}]}})", producer,
                                ModelText::node("x", "Placeholder", "", R"("dtype":{"type":3},"shape":{"shape":{}})"),
                                ModelText::node("y", "Neg", R"("x")"));
    return text.load();
  };
  CHECK(matches(load(21)(gpu().tensor({2}, {1, 2})), {2}, {-1, -2}));
  CHECK(load(22).inputs().at(0).shape == Shape{});
}

TEST_CASE("a model's JSON may have the bare infinities and NaN that Python writes", "[model]") {
  ModelText text;
  text.fields = R"("userDefinedMetadata":{"a":[null,NaN,"\\","NaN \" null",Infinity]},)";
  text.store<std::uint8_t>(
      "NaN", R"("shape":[],"dtype":"float32","quantization":{"dtype":"uint8","scale":1,"min":-Infinity})", {0});
  text.add("NaN", "Const", "", R"("value":null)");
  text.add("y", "LeakyRelu", R"("NaN")", R"("alpha":{"f":-Infinity})");
  CHECK(text.load().run(Tensors{})[0].item() == std::numeric_limits<float>::infinity());
}

TEST_CASE("a constant past int32 serves as a slice's bound, and is refused elsewhere", "[model]") {
  ModelText text;
  text.add("x", "Placeholder");
  text.constant<int>("one", {1}, {1});
  text.add("end", "Const", "",
           R"("dtype":{"type":"DT_INT64"},"value":{"tensor":{"int64Val":["9223372036854775807"]}})");
  text.store<int>("end", R"("shape":[1],"dtype":"int32")", {-1});
  text.add("y", "StridedSlice", R"("x","one","end","one")");
  CHECK(matches(text.load()(gpu().arange(0, 3)), {2}, {1, 2}));
  text.add("z", "Neg", R"("end")");
  CHECK(refuses([&] { text.load(); }, {"node z", "constant end", "int32"}, ErrorCode::unimplemented));
}

TEST_CASE("a name that is shader code stays a name", "[model]") {
  ModelText text;
  text.add("x; } $y", "Placeholder");
  text.add("#error", "Neg", R"("x; } $y")");
  text.add("/*", "Relu", R"("#error")");
  CHECK(matches(text.load()(gpu().scalar(-2.0F)), {}, {2}));
}

TEST_CASE("a graph model is cut, given a head, trained and saved", "[model]") {
  ModelText text = dense_model_text();
  text.constant<float>("anchors", {3}, {1, 2, 3});
  text.add("z", "Mul", R"("y","anchors")");
  const Model whole = text.load();
  CHECK(whole.trainable_variables().empty());
  whole.set_trainable(true);
  CHECK(whole.variables().size() == 3);
  CHECK(whole.trainable_variables().size() == 2);

  const Model base = whole.cut({"y"});
  base.set_trainable(false);
  CHECK(base.variables().size() == 2);
  CHECK(whole.trainable_variables().size() == 2);
  const Variable w{gpu().zeros({3, 1}), "w"};
  const Model model =
      base.then(traced_model({1, 3}, {{"w", w, Weight::Role::parameter}}, [&](const Tensor& y, Tracer& tracer) {
        const Tensor product = matmul(y, tracer.weight(w));
        return in_training(product, product);
      }));

  const Tensor x = gpu().tensor({1, 2}, {1.0F, 2.0F});
  const TemporaryFolder folder;
  model.save(folder.path());
  for (const Gradient& gradient :
       value_and_grad([&] { return sum(model(x)); }, model.trainable_variables()).gradients) {
    gradient.variable.assign(gradient.value);
  }
  model.save(folder.path());
  CHECK(std::distance(std::filesystem::directory_iterator{folder.path()}, std::filesystem::directory_iterator{}) == 2);
  const Model loaded = Model::load(gpu(), folder.path());
  CHECK(loaded.outputs().at(0).name == "head/y");
  CHECK(matches(loaded(x), {1, 1}, {9.5 * 9.5 + 16 * 16}));
  CHECK(runs_as_dense_model(base));
}

TEST_CASE("a saved graph model keeps the order of its outputs, and a failed save changes nothing", "[model]") {
  const TemporaryFolder folder;
  dense_model_text().load().cut({"y", "b"}).save(folder / "two.json");
  const Model model = traced_model({}, {}, [](const Tensor& x, Tracer&) {
    return once_shapes_are_known({"Opaque", [](Tensors in) { return in; }}, {x}, {type_of(x)})[0];
  });
  CHECK(refuses([&] { model.save(folder / "two.json"); }, {"no form in a graph model"}, ErrorCode::unimplemented));
  const Model loaded = Model::load(gpu(), folder / "two.json");
  CHECK(loaded.outputs().at(0).name == "y");
  CHECK(loaded.outputs().at(1).name == "b");
}

}  // namespace fragflow::test
