#include <limits>

#include "fragflow/fragflow.h"
#include "tests/onnx/builder.h"

namespace fragflow::test {
namespace {

OnnxBuilder onnx_branch(std::string_view op, const OnnxNames& inputs) {
  return OnnxBuilder{}.node(op, inputs, {"chosen"}).output("chosen");
}

/// What a warm run adds to the backend's counts.
Statistics onnx_run_cost(const Model& model, const Tensors& inputs) {
  model.run(inputs);
  const Statistics before = gpu().statistics();
  model.run(inputs);
  const Statistics after = gpu().statistics();
  return {.draws = after.draws - before.draws, .readbacks = after.readbacks - before.readbacks};
}

/// The start of a loop's body that carries "sum", and adds the outer "x" to it.
OnnxBuilder onnx_adding_body() {
  return OnnxBuilder{}.input("round").input("more").input("sum").node("Add", {"sum", "x"}, {"next"});
}

TEST_CASE("an ONNX If runs one branch, which reads outer values that may come later in the file", "[onnx]") {
  const Model model =
      OnnxBuilder{}
          .input("c", OnnxType::boolean)
          .input("x")
          .initializer(onnx_floats("w", {2}, {10, 20}))
          .node("If", {"c"}, {"y"},
                {{"then_branch", onnx_branch("Add", {"minus", "w"})}, {"else_branch", OnnxBuilder{}.output("x")}})
          .node("Neg", {"x"}, {"minus"})
          .output("y")
          .load();
  const Tensor x = gpu().tensor({2}, {1.0F, 2.0F});
  CHECK(matches(model.run(Tensors{gpu().tensor({1}, {true}), x})[0], {2}, {9, 18}));
  CHECK(matches(model.run(Tensors{gpu().tensor({1}, {false}), x})[0], {2}, {1, 2}));
  CHECK(refuses(
      [&] {
        model.run(Tensors{gpu().tensor({2}, {true, true}), x});
      },
      {"node y (If)", "[2]", "one element"}));
}

TEST_CASE("an ONNX If that shapes decide costs nothing, and the weights in it train", "[onnx]") {
  const Model model =
      OnnxBuilder{}
          .input("x")
          .initializer(onnx_ints("two", {}, {2}))
          .initializer(onnx_floats("w", {2, 1}, {3, 4}))
          .node("Size", {"x"}, {"size"})
          .node("Equal", {"size", "two"}, {"c"})
          .node("If", {"c"}, {"picked"},
                {{"then_branch", onnx_branch("MatMul", {"x", "w"})}, {"else_branch", onnx_branch("Neg", {"x"})}})
          .node("Relu", {"picked"}, {"y"})
          .output("y")
          .load();
  const Tensor pair = gpu().tensor({1, 2}, {1.0F, 2.0F});
  const Tensor three = gpu().tensor({3}, {-1.0F, 2.0F, -3.0F});
  CHECK(matches(model(pair), {1, 1}, {11}));
  CHECK(matches(model(three), {3}, {1, 0, 3}));
  CHECK(onnx_run_cost(model, {three}).draws == 1);
  model.set_trainable(true);
  const auto [loss, gradients] = value_and_grad([&] { return sum(model(pair)); }, model.trainable_variables());
  CHECK(matches(gradients.at(0).value, {2, 1}, {1, 2}));
}

TEST_CASE("an ONNX Loop carries values and stacks others, until its count or its condition ends it", "[onnx]") {
  const OnnxBuilder body = onnx_adding_body()
                               .node("Less", {"next", "limit"}, {"again"})
                               .output("again")
                               .output("next")
                               .output("sum", Shape{1});
  const auto run = [&](const std::string& count, int rounds, float limit) {
    return OnnxBuilder{}
        .input("x")
        .input("limit")
        .input("count", OnnxType::int64)
        .initializer(onnx_ints("endless", {}, {std::numeric_limits<std::int64_t>::max()}))
        .node("Loop", {count, "", "x"}, {"last", "all"}, {{"body", body}})
        .output("last")
        .output("all")
        .load()
        .run(Tensors{gpu().tensor({1}, {2.0F}), gpu().scalar(limit), gpu().scalar(rounds)});
  };
  CHECK(matches(run("count", 2, 100)[0], {1}, {6}));
  CHECK(matches(run("count", 9, 7)[1], {3, 1}, {2, 4, 6}));
  CHECK(matches(run("", 0, 7)[0], {1}, {8}));
  CHECK(matches(run("endless", 0, 7)[0], {1}, {8}));
  CHECK(run("count", 0, 7)[1].shape() == Shape{0, 1});
}

TEST_CASE("an ONNX Loop with a constant count reads nothing back, and a short one fuses", "[onnx]") {
  const int rounds = GENERATE(3, 700);
  const Model model =
      OnnxBuilder{}
          .input("x")
          .initializer(onnx_ints("count", {}, {rounds}))
          .node("Loop", {"count", "", "x"}, {"y"}, {{"body", onnx_adding_body().output("more").output("next")}})
          .output("y")
          .load();
  const Tensor x = gpu().tensor({2}, {1.0F, 2.0F});
  CHECK(matches(model(x), {2}, {rounds + 1.0, 2 * rounds + 2.0}));
  const Statistics cost = onnx_run_cost(model, {x});
  CHECK(cost.readbacks == 0);
  CHECK(cost.draws == (rounds == 3 ? 1 : rounds));
}

TEST_CASE("an ONNX Scan goes along any axis in either direction", "[onnx]") {
  const OnnxBuilder body =
      OnnxBuilder{}.input("sum").input("item").node("Add", {"sum", "item"}, {"next"}).output("next").output("next");
  const Tensor x = gpu().tensor({2, 3}, {1.0F, 2.0F, 3.0F, 10.0F, 20.0F, 30.0F});
  const std::vector one{1};
  const Tensors y = run_onnx("Scan", {gpu().zeros({2}), x},
                             {{"body", body},
                              {"num_scan_inputs", 1},
                              {"scan_input_axes", one},
                              {"scan_input_directions", one},
                              {"scan_output_axes", std::vector{-1}},
                              {"scan_output_directions", one}},
                             {.outputs = 2});
  CHECK(matches(y[0], {2}, {6, 60}));
  CHECK(matches(y[1], {2, 3}, {6, 5, 3, 60, 50, 30}));
  const Tensors batched =
      run_onnx("Scan", {{}, gpu().zeros({2}), x}, {{"body", body}, {"num_scan_inputs", 1}}, {.opset = 8, .outputs = 2});
  CHECK(matches(batched[1], {2, 3}, {1, 3, 6, 10, 30, 60}));
  CHECK(refuses([&] { run_onnx("Scan", {x}, {{"body", body}, {"num_scan_inputs", 2}}); }, {"num_scan_inputs is 2"}));
  CHECK(refuses([&] { run_onnx("Scan", {x}, {{"body", body}, {"num_scan_inputs", 1}}); }, {"body takes 2 inputs"}));
}

TEST_CASE("ONNX sequences are values, whether a position is known before a run or not", "[onnx]") {
  const std::string position = GENERATE("fixed", "given");
  const Model model = OnnxBuilder{}
                          .input("x")
                          .input("given", OnnxType::int64)
                          .initializer(onnx_ints("fixed", {}, {-2}))
                          .initializer(onnx_ints("size", {}, {2}))
                          .node("SplitToSequence", {"x", "size"}, {"parts"})
                          .node("SequenceAt", {"parts", position}, {"picked"})
                          .node("SequenceErase", {"parts", position}, {"fewer"})
                          .node("SequenceInsert", {"fewer", "picked"}, {"moved"})
                          .node("ConcatFromSequence", {"moved"}, {"y"}, {{"axis", 0}})
                          .node("SequenceLength", {"parts"}, {"count"})
                          .output("y")
                          .output("count")
                          .load();
  const Tensor x = gpu().tensor({5}, {1.0F, 2.0F, 3.0F, 4.0F, 5.0F});
  const Tensors y = model.run(Tensors{x, gpu().scalar(-2)});
  CHECK(matches(y[0], {5}, {1, 2, 5, 3, 4}));
  CHECK(matches(y[1], {}, {3}));
  CHECK(refuses([&] { model.run(Tensors{gpu().zeros({2}), gpu().scalar(-2)}); }, {"position is -2", "1 items"}));
}

TEST_CASE("an ONNX sequence is refused where a tensor must be", "[onnx]") {
  const auto run = [](std::string_view op, const OnnxNames& inputs) {
    OnnxBuilder{}
        .input("x")
        .node("SequenceConstruct", {"x"}, {"s"})
        .node(op, inputs, {"y"})
        .output("y")
        .load()(gpu().zeros({2}));
  };
  CHECK(refuses([&] { run("Shape", {"s"}); }, {"node y (Shape)", "input 0 is a sequence"}));
  CHECK(refuses([&] { run("SequenceAt", {"s", "s"}); }, {"input 1 is a sequence"}));
  CHECK(refuses([&] { run("SequenceLength", {"x"}); }, {"input 0 is a tensor"}));
}

TEST_CASE("an ONNX file's functions take attributes, defaults and each other", "[onnx]") {
  const OnnxBuilder leaky =
      OnnxBuilder{}.input("x").node("LeakyRelu", {"x"}, {"y"}, {OnnxTestAttr::reference("alpha", "slope")}).output("y");
  const OnnxBuilder twice = OnnxBuilder{}
                                .input("y")
                                .node("local.Leaky", {"y"}, {"x"}, {OnnxTestAttr::reference("slope", "first")})
                                .node("local.Leaky", {"x"}, {"z"})
                                .output("z");
  const Tensors y = OnnxBuilder{}
                        .function("Leaky", leaky, {{"slope", 0.5}})
                        .function("Twice", twice)
                        .input("x")
                        .node("local.Twice", {"x"}, {"y"}, {{"first", 0.25}})
                        .node("local.Twice", {"x"}, {"z"})
                        .output("y")
                        .output("z")
                        .load()
                        .run(Tensors{gpu().scalar(-8.0F)});
  CHECK(matches(y[0], {}, {-1}));
  CHECK(matches(y[1], {}, {-2}));
}

TEST_CASE("ONNX's Dropout drops only if its input asks for training", "[onnx]") {
  const Tensor x = gpu().ones({1000});
  const auto run = [&](bool training) {
    return run_onnx("Dropout", {x, gpu().scalar(0.75F), gpu().scalar(training)}, {{"seed", 1}}, {.outputs = 2});
  };
  CHECK(matches(run(false)[0], Array{x}));
  const Tensors dropped = run(true);
  CHECK(matches(dropped[0], Array{cast(dropped[1], DType::float32) * 4}));
  CHECK(mean(dropped[0]).item<float>() == Approx(1).margin(0.2));
}

TEST_CASE("before opset 7, an is_test of 0 asks for training", "[onnx]") {
  const Tensor ones = gpu().ones({1000});
  const auto dropout = [&](int is_test) {
    return run_onnx("Dropout", {ones}, {{"ratio", 0.75}, {"is_test", is_test}}, {.opset = 6, .outputs = 2});
  };
  CHECK(matches(dropout(1)[0], Array{ones}));
  const Tensors dropped = dropout(0);
  CHECK(matches(dropped[0], Array{dropped[1] * 4}));
  CHECK(mean(dropped[1]).item<float>() == Approx(0.25).margin(0.05));

  const auto normalize = [](int is_test) {
    const Tensor one = gpu().ones({1});
    const Tensor zero = gpu().zeros({1});
    return run_onnx("BatchNormalization", {gpu().tensor({2, 1}, {2.0F, 6.0F}), one, zero, zero, one},
                    {{"epsilon", 0.0}, {"is_test", is_test}}, {.opset = 6})[0];
  };
  CHECK(matches(normalize(1), {2, 1}, {2, 6}));
  CHECK(matches(normalize(0), {2, 1}, {-1, 1}));
}

}  // namespace
}  // namespace fragflow::test
