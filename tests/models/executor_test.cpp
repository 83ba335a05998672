#include "fragflow/fragflow.h"
#include "runtime/graph/staging.h"
#include "tests/models/model_support.h"

namespace fragflow::test {
namespace {

using namespace std::string_literals;

/// Pad, convolution, bias, batch normalisation, Prelu, a residual sum and a clamp.
struct ResidualUnit {
  Tensor filter = random_floats({3, 3, 4, 4}, 1);
  Tensor bias = random_floats({4}, 2);
  Tensor gamma = random_floats({4}, 3);
  Tensor variance = random_floats({4}, 4, 0.5F, 2);

  Model model(bool sum_is_swapped = false, float ceiling = 2) const {
    TestGraph graph;
    const Edge x = graph.floats();
    Edge y = graph.add("Pad", {x, graph.pairs({0, 0, 1, 1, 2, 0, 0, 0})});
    y = graph.add("Conv2D", {y, graph.weight(filter)}, {{"padding", "VALID"s}});
    y = graph.named("biased", graph.add("BiasAdd", {y, graph.weight(bias)}));
    y = graph.add("FusedBatchNormV3",
                  {y, graph.weight(gamma), graph.weight(bias), graph.weight(gamma), graph.weight(variance)},
                  {{"epsilon", 1e-3F}});
    y = graph.add("Prelu", {y, graph.weight(bias)});
    y = graph.add("AddV2", sum_is_swapped ? std::vector{x, y} : std::vector{y, x});
    return graph.model({graph.add("Minimum", {y, graph.scalar(ceiling)})});
  }

  Tensor biased(const Tensor& x) const { return conv2d(pad(x, {{0, 0}, {1, 1}, {2, 0}, {0, 0}}), filter) + bias; }
  Tensor operator()(const Tensor& x) const {
    return minimum(prelu(batch_norm(biased(x), gamma, variance, gamma, bias), bias) + x, 2);
  }
};

constexpr Tolerance kFusedTolerance{.atol = 1e-4};

}  // namespace

TEST_CASE("a fused residual unit equals its ops, in as many draws as its convolution alone", "[model]") {
  const ResidualUnit unit;
  const Model model = unit.model();
  for (const Shape& shape : {Shape{1, 5, 6, 4}, Shape{3, 7, 6, 4}}) {
    const Tensor x = random_floats(shape, 5);
    CHECK(all_close(model(x), unit(x), kFusedTolerance));
    const auto alone = [&] { conv2d(x, unit.filter, {.pad = Padding::sides({{1, 1}, {2, 0}})}); };
    alone();
    const Statistics warm = work_done_by([&] { model(x); });
    CHECK(warm.draws == work_done_by(alone).draws);
    CHECK(warm.uploads == 0);
    CHECK(warm.readbacks == 0);
  }
}

TEST_CASE("residual units that differ in scalars or in the order of a sum share their shaders", "[model]") {
  const ResidualUnit unit;
  const Tensor x = random_floats({1, 5, 6, 4}, 5);
  unit.model()(x);
  CHECK(work_done_by([&] { unit.model(true, 3)(x); }).programs_compiled == 0);
}

TEST_CASE("an inner node is an output, though fusion would hide it", "[model]") {
  const ResidualUnit unit;
  const Tensor x = random_floats({1, 5, 6, 4}, 5);
  const Tensors outputs = unit.model().run(Tensors{x}, {.outputs = {"biased", "y0"}});
  CHECK(all_close(outputs[0], unit.biased(x), kFusedTolerance));
  CHECK(all_close(outputs[1], unit(x), kFusedTolerance));
}

TEST_CASE("what was folded from a variable follows it", "[model]") {
  ResidualUnit unit;
  const Model model = unit.model();
  const Tensor x = random_floats({1, 5, 6, 4}, 5);
  model(x);
  unit.variance = random_floats({4}, 6, 2, 4);
  model.variables()[5].assign(unit.variance);
  CHECK(all_close(model(x), unit(x), kFusedTolerance));
}

TEST_CASE("the tape sees through a model, whether or not it ran fused before", "[model]") {
  const ResidualUnit unit;
  const Model model = unit.model();
  const Tensor x = random_floats({1, 5, 6, 4}, 5);
  model(x);
  const Variable variance = model.variables()[5];
  const auto by_ops = [&](const Tensors& in) {
    ResidualUnit changed = unit;
    changed.variance = in[1];
    return sum(changed(in[0]));
  };
  const Tensors expected = grad(by_ops, {x, unit.variance});
  CHECK(all_close(grad([&](const Tensors& in) { return sum(model(in[0])); }, {x})[0], expected[0], kFusedTolerance));
  CHECK(all_close(value_and_grad([&] { return sum(model(x)); }, {variance}).gradients[0].value, expected[1],
                  {.atol = 1e-3}));
}

TEST_CASE("channels-first convolutions are transposed only at the ends, and a grouped one is one draw", "[model]") {
  const Attrs first{{"padding", "SAME"s}, {"data_format", "NCHW"s}};
  const Tensor filter = random_floats({3, 3, 4, 4}, 1);
  const Tensor bias = random_floats({4}, 2);
  const Tensor x = random_floats({1, 4, 6, 5}, 3);
  TestGraph graph;
  Edge y = graph.floats();
  Tensor expected = transpose(x, {0, 2, 3, 1});
  for (int i = 0; i < 2; ++i) {
    y = graph.add("Conv2D", {y, graph.weight(filter)}, first);
    y = graph.add("Relu", {graph.add("BiasAdd", {y, graph.weight(bias)}, first)});
    expected = relu(conv2d(expected, filter, {.pad = Padding::same()}) + bias);
  }
  const Model model = graph.model({y});
  CHECK(all_close(model(x), transpose(expected, {0, 3, 1, 2}), kFusedTolerance));
  CHECK(work_done_by([&] { model(x); }).draws <= 4);

  const Tensor groups = random_floats({3, 3, 4, 128}, 4);
  const Tensor wide = random_floats({1, 6, 6, 128}, 5);
  TestGraph grouped;
  const Model one =
      grouped.model({grouped.add("Conv2D", {grouped.floats(), grouped.weight(groups)}, {{"padding", "VALID"s}})});
  const auto last_group = [](const Tensor& t) { return slice(t, {0, 0, 0, 124}); };
  CHECK(all_close(last_group(one(wide)), conv2d(last_group(wide), last_group(groups)), kFusedTolerance));
  CHECK(work_done_by([&] { one(wide); }).draws == 1);
}

TEST_CASE("a product whose result is broadcast keeps its own epilogue", "[model]") {
  const Tensor w = random_floats({3, 4}, 1);
  TestGraph graph;
  const Edge gate = graph.add("Sigmoid", {graph.add("MatMul", {graph.floats("a"), graph.weight(w)})});
  const Model model = graph.model({graph.add("Mul", {gate, graph.floats("b")})});
  const Tensor a = random_floats({1, 3}, 2);
  for (const Shape& shape : {Shape{1, 4}, Shape{2, 5, 4}}) {
    const Tensor b = random_floats(shape, 3);
    CHECK(all_close(model.run(Tensors{a, b})[0], sigmoid(matmul(a, w)) * b));
  }
  CHECK(refuses([&] { model.run(Tensors{a, random_floats({3}, 3)}); }, {"(Mul)", "[1,4]", "[3]"}));
}

TEST_CASE("a chain with more operands than a shader takes is split", "[model]") {
  TestGraph graph;
  std::vector<Edge> terms{graph.floats()};
  for (int i = 1; i <= 30; ++i) terms.push_back(graph.weight(gpu().tensor({2}, {1.0F * i, 1.0F})));
  CHECK(matches(graph.model({graph.add("AddN", terms)})(gpu().tensor({2}, {0.5F, 0.0F})), {2}, {465.5, 30}));
}

TEST_CASE("a chain may change its dtype on the way", "[model]") {
  TestGraph graph;
  const Edge doubled = graph.add("Mul", {graph.ints("x"), graph.scalar(2)});
  const Edge scaled =
      graph.add("RealDiv", {graph.add("Cast", {doubled}, {{"DstT", DType::float32}}), graph.scalar(4.0F)});
  const Model model = graph.model({graph.add("Greater", {scaled, graph.scalar(1.0F)})});
  const Tensor x = gpu().tensor({3}, {1, 2, 3});
  CHECK(model(x).to_vector<bool>() == std::vector{false, false, true});
  CHECK(work_done_by([&] { model(x); }).draws == 1);
}

TEST_CASE("a size that is worked out on the GPU is read back once for each shape", "[model]") {
  TestGraph graph;
  const Edge x = graph.floats();
  const Edge shape = graph.add("Cast", {graph.add("Shape", {x})}, {{"DstT", DType::float32}});
  const Edge scaled = graph.add("Mul", {shape, graph.weight(gpu().tensor({2}, {0.5F, 2.0F}))});
  const Model model = graph.model({graph.add("Reshape", {x, graph.add("Cast", {scaled}, {{"DstT", DType::int32}})})});
  for (const int rows : {2, 6}) {
    CHECK(model.prepare({{rows, 3}}) == std::vector{Shape{rows / 2, 6}});
    const Tensor input = random_floats({rows, 3}, 1);
    const Statistics warm = work_done_by([&] { model(input); });
    CHECK(warm.draws + warm.uploads + warm.readbacks == 0);
  }
}

TEST_CASE("each tensor is freed after its last use", "[model]") {
  const Backend backend{options()};
  TestGraph graph{backend};
  Edge y = graph.floats();
  for (int i = 0; i < 40; ++i) y = graph.add("ReverseV2", {y, graph.list({0})});
  const Model model = graph.model({y});
  const Tensor x = random_floats({64, 64}, 1, -1, 1, backend);
  const std::int64_t one_tensor = backend.statistics().live_bytes;
  for (int run = 0; run < 3; ++run) model(x);
  CHECK(backend.statistics().live_bytes == one_tensor);
  CHECK(backend.statistics().peak_bytes <= 5 * one_tensor);
}

TEST_CASE("a very deep graph needs no stack", "[model]") {
  TestGraph graph;
  Edge y = graph.floats();
  for (int i = 0; i < 50'000; ++i) y = graph.add("Identity", {y});
  CHECK(matches(graph.model({y})(gpu().scalar(3.0F)), {}, {3}));
}

TEST_CASE("training mode picks its side, and commits state only after a whole run", "[model]") {
  const Variable count{gpu().scalar(0.0F), "count"};
  const Model model = traced_model({}, {{"count", count}}, [&](const Tensor& x, Tracer& tracer) {
    const auto store = [count](const Tensors& in, RunContext& context) { context.latest(count) = in[0]; };
    const Tensor chosen = in_training(x, with_effect(-x, {tracer.weight(count) + 1}, store), count);
    // It fails only as it runs, after the effect.
    return with_effect(chosen, {chosen}, [](const Tensors& in, RunContext&) { reshape(in[0], {1}); });
  });
  const Tensor two = gpu().scalar(2.0F);
  CHECK(model(two).item() == 2);
  CHECK(model(two, {.training = true}).item() == -2);
  model.prepare({{}}, {.training = true});
  CHECK(refuses([&] { model(gpu().zeros({2}), {.training = true}); }, {"Reshape"}));
  model.set_trainable(false, "count");
  CHECK(model(two, {.training = true}).item() == 2);
  CHECK(count.value().item() == 1);
}

TEST_CASE("wrong inputs and names are refused", "[model]") {
  const Model model = dense_model_text().load();
  const Tensor x = gpu().zeros({1, 2});
  CHECK(refuses([&] { model(gpu().zeros({1, 3})); }, {"input x", "[1,3]", "[-1,2]"}));
  CHECK(refuses([&] { model(gpu().zeros({1, 2}, DType::int32)); }, {"input x", "int32", "float32"}));
  CHECK(refuses([&] { model(small_gpu().zeros({1, 2})); }, {"another backend"}));
  CHECK(refuses([&] { model.run(Tensors{x, x}); }, {"2 inputs", "expected 1"}));
  CHECK(refuses([&] { model.run(NamedTensors{}); }, {"input x is missing"}));
  CHECK(refuses([&] { model.run(NamedTensors{{"z", x}}); }, {"no input named z", "it has x"}));
  CHECK(refuses([&] { model(x, {.outputs = {"z"}}); }, {"no node named z"}));
  CHECK(refuses([&] { model(x, {.outputs = {"y:1"}}); }, {"node y", "no output 1"}));
  CHECK(refuses([&] { model.set_trainable(true, "z"); }, {"starts with z"}));
  CHECK(runs_as_dense_model(model));
}

}  // namespace fragflow::test
