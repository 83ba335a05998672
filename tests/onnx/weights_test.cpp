#include <limits>
#include <set>

#include "fragflow/fragflow.h"
#include "runtime/executor/executor.h"
#include "runtime/formats/onnx/onnx.h"
#include "tests/onnx/builder.h"

namespace fragflow::test {
namespace {

std::set<std::string> onnx_parameters(const Model& model) {
  model.set_trainable(true);
  std::set<std::string> names;
  for (const Variable& variable : model.trainable_variables()) names.insert(variable.name());
  return names;
}

std::string onnx_saved(const Model& model, std::string_view bytes, std::string_view external = {}) {
  return save_onnx(Executor::of(model).model(), bytes, [&](const std::string&) { return external; });
}

TEST_CASE("an ONNX model's filters, matrices and biases can be trained, and nothing else", "[onnx]") {
  OnnxBuilder builder;
  for (const char* name : {"bias", "offset", "scale"}) builder.initializer(onnx_floats(name, random_floats({2}, 1)));
  const Model model = builder.input("x")
                          .initializer(onnx_floats("matrix", random_floats({6}, 2)))
                          .initializer(onnx_floats("anchors", random_floats({50, 2}, 3)))
                          .initializer(onnx_ints("shape", {2}, {2, 3}))
                          .node("Reshape", {"matrix", "shape"}, {"rows"})
                          .node("Transpose", {"rows"}, {"columns"})
                          .node("MatMul", {"x", "columns"}, {"a"})
                          .node("Add", {"bias", "a"}, {"b"})
                          .node("Mul", {"b", "scale"}, {"c"})
                          .node("Sum", {"c", "offset", "anchors"}, {"y"})
                          .output("y")
                          .load();
  CHECK(model.trainable_variables().empty());
  CHECK(model.variables().size() == 3);
  CHECK(onnx_parameters(model) == std::set<std::string>{"bias", "matrix"});
}

TEST_CASE("an ONNX filter is stored channels last, unless something else reads it", "[onnx]") {
  const Tensor filter = random_floats({5, 3, 2, 1}, 1);
  const Tensor x = random_floats({1, 3, 4, 3}, 2);
  const Array expected{transpose(
      conv2d(transpose(x, {0, 2, 3, 1}), transpose(filter, {2, 3, 1, 0}), {.pad = Padding::valid()}), {0, 3, 1, 2})};
  OnnxBuilder builder;
  builder.input("x")
      .initializer(onnx_floats("w", filter))
      .node("Identity", {"w"}, {"same"})
      .node("Conv", {"x", "same"}, {"y"})
      .output("y");
  const Model alone = builder.load();
  CHECK(alone.variables().at(0).value().shape() == Shape{2, 1, 3, 5});
  CHECK(matches(alone(x), expected));
  const Tensors both = builder.output("w").load().run(Tensors{x});
  CHECK(matches(both[0], expected));
  CHECK(matches(both[1], Array{filter}));
}

TEST_CASE("a channels-first ONNX network draws as its channels-last twin does, but for its ends", "[onnx]") {
  const auto network = [](int blocks) {
    OnnxBuilder builder;
    builder.input("0")
        .initializer(onnx_floats("w", random_floats({4, 4, 3, 3}, 1)))
        .initializer(onnx_floats("b", random_floats({4}, 2)));
    for (int block = 0; block < blocks; ++block) {
      const std::string x = std::to_string(block);
      builder.node("Conv", {x, "w", "b"}, {x + "c"}, {{"pads", std::vector{1, 1, 1, 1}}})
          .node("Relu", {x + "c"}, {x + "r"})
          .node("Add", {x + "r", x}, {std::to_string(block + 1)});
    }
    return builder.output(std::to_string(blocks)).load();
  };
  const Tensor x = random_floats({1, 4, 6, 5}, 3);
  const auto draws = [&](const Model& model) {
    model(x);
    const std::int64_t before = gpu().statistics().draws;
    model(x);
    return gpu().statistics().draws - before;
  };
  CHECK(draws(network(3)) == 3 + 2);
}

TEST_CASE("quantised ONNX weights are decoded at load as a run would decode them", "[onnx]") {
  const auto [scale_shape, block] =
      GENERATE(std::pair{Shape{}, 0}, std::pair{Shape{5}, 0}, std::pair{Shape{2, 3, 3}, 2});
  const Tensor x = random_ints({2, 5, 3}, 1, -128, 127);
  const Tensor scale = random_floats(scale_shape, 2, 0.1F, 1);
  const Tensor zero = random_ints(scale_shape, 3, -9, 9);
  const auto stored = [](std::string_view name, const Tensor& values) {
    const std::vector<int> ints = values.to_vector<int>();
    return onnx_ints(name, values.shape(), {ints.begin(), ints.end()}, OnnxType::int8);
  };
  const OnnxTestAttrs attrs{{"axis", -2}, {"block_size", block}};
  const Model model = OnnxBuilder{}
                          .initializer(stored("x", x))
                          .initializer(onnx_floats("s", scale))
                          .initializer(stored("z", zero))
                          .node("DequantizeLinear", {"x", "s", "z"}, {"y"}, attrs)
                          .output("y")
                          .load();
  const Tensor computed = run_onnx("DequantizeLinear", {x, scale, zero}, attrs,
                                   {.types = {OnnxType::int8, OnnxType::float32, OnnxType::int8}})[0];
  CHECK(matches(model.run(Tensors{})[0], Array{computed}));
  CHECK(model.summary().find("DequantizeLinear") == std::string::npos);
}

TEST_CASE("a huge ONNX integer is clamped where it means the end, and refused elsewhere", "[onnx]") {
  using Limits = std::numeric_limits<std::int64_t>;
  const auto run = [](std::string_view op, const OnnxNames& inputs) {
    return OnnxBuilder{}
        .input("x", OnnxType::int64)
        .initializer(onnx_ints("top", {}, {Limits::max()}))
        .initializer(onnx_ints("bottom", {1}, {Limits::min()}))
        .initializer(onnx_ints("zero", {1}, {0}))
        .initializer(onnx_ints("back", {1}, {-1}))
        .node("Unsqueeze", {"top", "zero"}, {"high"})
        .node(op, inputs, {"y"})
        .output("y")
        .load()(gpu().tensor({3}, {1, 2, 3}));
  };
  CHECK(matches(run("Slice", {"x", "back", "high"}), {1}, {3}));
  CHECK(matches(run("Slice", {"x", "high", "bottom", "zero", "back"}), {3}, {3, 2, 1}));
  CHECK(matches(run("Clip", {"x", "bottom", "high"}), {3}, {1, 2, 3}));
  CHECK(matches(run("Min", {"x", "high"}), {3}, {1, 2, 3}));
  CHECK(matches(run("Min", {"high", "x"}), {3}, {1, 2, 3}));
  CHECK(matches(run("Max", {"bottom", "back"}), {1}, {-1}));
  CHECK(refuses([&] { run("Min", {"top", "high"}); }, {"tensor top", "32 bits"}, ErrorCode::unimplemented));
  CHECK(refuses([&] { run("Max", {"bottom", "bottom"}); }, {"tensor bottom"}, ErrorCode::unimplemented));
  CHECK(refuses([&] { run("Max", {"x", "high"}); }, {"tensor top", "32 bits"}, ErrorCode::unimplemented));
  CHECK(refuses([&] { run("Add", {"x", "bottom"}); }, {"tensor bottom"}, ErrorCode::unimplemented));
}

TEST_CASE("a saved ONNX file has the trained weights, wherever and however they were stored", "[onnx]") {
  const std::string external = "\1\2\3";
  const OnnxTestTensor outside{onnx_header("q", OnnxType::int8, {3, 1}).message + proto_field(14, 1) +
                               proto_field(13, proto_field(1, "location") + proto_field(2, "data"))};
  const OnnxBuilder branch = OnnxBuilder{}
                                 .node("Constant", {}, {"bias"}, {{"value", onnx_floats("", {2}, {1, 2})}})
                                 .node("Conv", {"x", "filter", "bias"}, {"inner"})
                                 .output("inner");
  const std::string bytes = OnnxBuilder{}
                                .input("x")
                                .initializer(onnx_floats("filter", random_floats({2, 3, 2}, 1)))
                                .initializer(onnx_ints("yes", {}, {1}, OnnxType::boolean))
                                .initializer(outside)
                                .initializer(onnx_floats("scale", {}, {0.5}))
                                .node("If", {"yes"}, {"a"}, {{"then_branch", branch}, {"else_branch", branch}})
                                .node("DequantizeLinear", {"q", "scale"}, {"matrix"})
                                .node("MatMul", {"a", "matrix"}, {"y"})
                                .output("y")
                                .bytes();
  const Model model = load_onnx_bytes(bytes, {{"data", external}});
  const Tensor x = random_floats({1, 3, 4}, 2);
  const Array before{model(x)};
  CHECK(matches(load_onnx_bytes(onnx_saved(model, bytes, external))(x), before));

  CHECK(onnx_parameters(model) == std::set<std::string>{"bias", "bias_1", "filter", "matrix"});
  for (const Variable& variable : model.variables()) variable.assign(random_floats(variable.value().shape(), 3));
  CHECK_FALSE(matches(model(x), before));
  CHECK(matches(load_onnx_bytes(onnx_saved(model, bytes, external))(x), Array{model(x)}));
  CHECK(refuses([&] { onnx_saved(model.cut({"a"}), bytes, external); }, {"lacks", "matrix"}));
}

TEST_CASE("weights are saved in an ONNX file's own float type, rounded to the nearest", "[onnx]") {
  const auto saved = [](OnnxType type, float value) {
    const std::string bytes =
        OnnxBuilder{}.initializer(onnx_ints("w", {65}, std::vector<std::int64_t>(65), type)).output("w").bytes();
    const Model model = load_onnx_bytes(bytes);
    model.variables().at(0).assign(gpu().tensor({65}, std::vector(65, value)));
    return load_onnx_bytes(onnx_saved(model, bytes)).run(Tensors{})[0].to_vector<float>()[64];
  };
  CHECK(saved(OnnxType::float16, 2049) == 2048);
  CHECK(saved(OnnxType::float16, -2051) == -2052);
  CHECK(saved(OnnxType::float16, 4095.5F) == 4096);
  CHECK(saved(OnnxType::float16, 0x1.4p-23F) == 0x1p-23F);
  CHECK(saved(OnnxType::float16, 1e6F) == std::numeric_limits<float>::infinity());
  CHECK(saved(OnnxType::bfloat16, 259) == 260);
  CHECK(saved(OnnxType::float64, 0.1F) == 0.1F);
}

}  // namespace
}  // namespace fragflow::test
