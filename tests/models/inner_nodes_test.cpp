#include "fragflow/fragflow.h"
#include "tests/models/foreign_models.h"
#include "tests/models/model_support.h"

namespace fragflow::test {
namespace {

/// y = (a + x) * 2, where a is a layer of x.
Model skipping_model() {
  const Symbol x{{.name = "x", .shape = Shape{-1, 3}}};
  const Symbol a = Layer{"Dense", {{"units", 3}, {"name", "a"}}}(x);
  const Symbol sum = Layer{"Add", {{"name", "sum"}}}({a, x});
  return functional(gpu(), {x}, {Layer{"Rescaling", {{"scale", 2}, {"name", "y"}}}(sum)});
}

TEST_CASE("a run that ends at a node and one that starts there make the whole, in every format", "[models][inner]") {
  const Model layers = sequential(gpu(), {.shape = Shape{-1, 4}},
                                  {Layer{"Dense", {{"units", 5}, {"name", "hidden"}}}, Layer{"Dense", {{"units", 2}}}});
  ModelText text = dense_model_text();
  text.add("z", "Square", R"("y")");
  const auto [model, shape, node] =
      GENERATE_COPY(table<Model, Shape, std::string>({{load_from_memory(onnx_classifier()), {2, 3, 6, 6}, "features:0"},
                                                      {load_from_memory(tflite_classifier()), {1, 2, 2, 3}, "t2"},
                                                      {text.load(), {3, 2}, "y"},
                                                      {layers, {3, 4}, "hidden"}}));
  const Tensor x = random_floats(shape, 1);
  const Tensor whole = model(x);
  const Tensor inner = model(x, {.outputs = {node}});
  CHECK(all_close(model(inner, {.inputs = {node}}), whole));
  CHECK(all_close(model.run(NamedTensors{{node, inner}}).begin()->second, whole));
  CHECK_FALSE(all_close(model(inner + 1, {.inputs = {node}}), whole));
  CHECK(model.prepare({inner.shape()}, {.inputs = {node}}) == std::vector{whole.shape()});
  const PendingRun run = model.start({inner}, {.inputs = {node}});
  while (!run.advance(std::chrono::milliseconds{5})) continue;
  CHECK(all_close(run.outputs()[0], whole));
}

TEST_CASE("a given node replaces what it is computed from, and takes a gradient", "[models][inner]") {
  const Model model = skipping_model();
  const Tensor x = gpu().tensor({1, 3}, {1.0F, 2.0F, 3.0F});
  const Variable a{gpu().full({1, 3}, 10)};
  const auto draws = draws_by_program([&] {
    CHECK(matches(model.run(NamedTensors{{"x", x}, {"a", a}}).at("y"), {1, 3}, {22, 24, 26}));
  });
  CHECK(draws == std::map<std::string, int>{{"FusedElementwiseProgram", 1}});
  CHECK(matches(model(x, {.outputs = {"sum"}, .inputs = {"sum"}}), Array{x}));
  const auto [loss, gradients] = value_and_grad([&] { return sum(model(a, {.inputs = {"sum"}})); }, {a});
  CHECK(matches(gradients.at(0).value, Array{{1, 3}, 2}));
}

TEST_CASE("a run from inner nodes refuses what is missing, unused or misshapen", "[models][inner][errors]") {
  const Model model = skipping_model();
  const Tensor x = gpu().ones({1, 3});
  CHECK(refuses([&] { model(x, {.inputs = {"a"}}); }, {"input x is missing"}));
  CHECK(refuses([&] { model(x, {.inputs = {"b"}}); }, {"no input named b"}));
  CHECK(refuses([&] { model(x, {.inputs = {"a", "x"}}); }, {"1 inputs", "2 names"}));
  CHECK(refuses([&] { model(gpu().ones({1, 4}), {.inputs = {"sum"}}); }, {"sum has shape [1,4]", "[-1,3]"}));
  CHECK(refuses([&] { model(small_gpu().ones({1, 3}), {.inputs = {"sum"}}); }, {"another backend"}));
  CHECK(refuses(
      [&] {
        model.run(Tensors{x, x}, {.inputs = {"a", "sum"}});
      },
      {"a is given, but no output depends on it"}));
  CHECK(refuses([&] { model.run(Tensors{x, x}, {.inputs = {"sum", "sum:0"}}); }, {"given twice"}));
  CHECK(refuses([&] { model.run(NamedTensors{{"x", x}}, {.inputs = {"x"}}); }, {"RunOptions::inputs"}));
}

TEST_CASE("recurrent state stays on the GPU from frame to frame", "[models][inner]") {
  const Tensor frames = random_floats({8, 1, 1, 1}, 1);
  const Tensors each = unstack(frames);
  const Model keras = sequential(gpu(), {.shape = Shape{1, -1, 1}}, {Layer{"GRU", {{"units", 3}, {"stateful", true}}}});
  const Model lite = load_from_memory(tflite_counter());
  const Model onnx = OnnxBuilder{}
                         .input("x")
                         .input("h")
                         .initializer(onnx_floats("w", random_floats({1, 9, 1}, 2)))
                         .initializer(onnx_floats("r", random_floats({1, 9, 3}, 3)))
                         .node("GRU", {"x", "w", "r", "", "", "h"}, {"", "next"}, {{"hidden_size", 3}})
                         .output("next")
                         .load();
  Tensors last{{}, {}, gpu().zeros({1, 1, 3})};
  const Tensor no_state = last[2];
  const auto play = [&](int first, int end) {
    for (int i = first; i < end; ++i) {
      last = {keras(each[i]), lite(squeeze(each[i], {0})), onnx.run(Tensors{each[i], last[2]})[0]};
    }
  };
  play(0, 3);
  const Statistics work = work_done_by([&] { play(3, 8); });
  CHECK(work.readbacks + work.uploads + work.programs_compiled == 0);

  keras.reset_states();
  CHECK(all_close(last[0], keras(reshape(frames, {1, 8, 1}))));
  CHECK(all_close(squeeze(last[1]), sum(frames)));
  CHECK(all_close(last[2], onnx.run(Tensors{reshape(frames, {8, 1, 1}), no_state})[0]));
}

}  // namespace
}  // namespace fragflow::test
