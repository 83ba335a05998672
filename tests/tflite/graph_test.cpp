#include <fmt/format.h>

#include <set>

#include "tests/tflite/builder.h"

namespace fragflow::test::lite {
namespace {

int variable_handle(Subgraph& g, const std::string& name) {
  return g.op("VAR_HANDLE", {}, {Kind::var_handle, {{1, name}}}, handle);
}

/// A subgraph that sets the variable "total" to [10, 20].
void add_initializer(File& file) {
  Subgraph& g = file.subgraph();
  g.add("ASSIGN_VARIABLE", {variable_handle(g, "total"), g.floats({2}, {10, 20})}, {});
}

}  // namespace

TEST_CASE("a quantised TensorFlow Lite layer is one draw, and is clamped to its type", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int x = g.input(u8, {1, 1, 3, 1}, {levels({1}, {100})});
  const int filter = g.constant(i8, {2, 1, 1, 1}, raw<std::int8_t>({1, -1}), {levels({1, 0.5F}, {0, 0})});
  const int bias = g.constant(i32, {2}, raw<int>({1, 0}), {levels({1, 0.5F}, {0, 0})});
  // The range of 0 to 6.375 stands for the activation.
  const int y = g.op("CONV_2D", {x, filter, bias}, {Kind::conv_2d, {{1, 1}, {2, 1}}}, u8, {levels({0.025F}, {0})});
  g.outputs = {g.op("QUANTIZE", {y}, {}, i8, {levels({0.125F}, {-3})})};
  const Model model = file.model();
  CHECK(model.inputs()[0].dtype == DType::int32);
  CHECK(model.outputs()[0].dtype == DType::int32);
  const Tensor stored = gpu().tensor({1, 1, 3, 1}, {96, 102, 200});
  CHECK(matches(model(stored), {1, 1, 3, 2}, {-3, 13, 21, -3, 48, -3}));
  CHECK(matches(model.cut({"t3"})(stored), {1, 1, 3, 2}, {0, 2, 3, 0, 6.375, 0}));

  const Statistics before = gpu().statistics();
  std::multiset<std::string> drawn;
  for (const ProgramTime& time : gpu().profile([&] { model(stored); })) {
    if (time.name != "RepackProgram") drawn.insert(fmt::format("{} {}", time.draws, time.layer));
  }
  // One draw makes real values of the input.
  CHECK(drawn == std::multiset<std::string>{"1 t0", "1 t3"});
  CHECK(gpu().statistics().readbacks == before.readbacks);
}

TEST_CASE("a TensorFlow Lite model takes any length where its signature has -1", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int x = g.input(f32, {1, 2, 2}, {{7, Ints{-1, 2, 2}}});
  const int batch = g.op("STRIDED_SLICE", {g.op("SHAPE", {x}, {}, i32), g.ints({0}), g.ints({1}), g.ints({1})},
                         {Kind::strided_slice, {{4, 1}}}, i32);
  g.outputs = {g.op("RESHAPE", {x, g.op("PACK", {batch, g.scalar(4)}, {}, i32)})};
  const Model model = file.model();
  const Statistics before = gpu().statistics();
  CHECK(model.prepare({{3, 2, 2}})[0] == Shape{3, 4});
  CHECK(model.prepare({{5, 2, 2}})[0] == Shape{5, 4});
  CHECK(gpu().statistics().readbacks == before.readbacks);
  CHECK(refuses([&] { model.prepare({{1, 4, 1}}); }, {"input t0", "[-1,2,2]"}));
}

TEST_CASE("TensorFlow Lite's matrices and biases train, and signatures share them", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int matrix = g.constant(f16, {1, 2}, raw<std::uint16_t>({0x3c00, 0x4000}));
  const int product = g.op("FULLY_CONNECTED", {g.input(f32, {1, 2}), g.op("DEQUANTIZE", {matrix}), -1});
  g.outputs = {g.op("MUL", {g.op("ADD", {product, g.floats({1}, {1})}), g.floats({1}, {2})})};
  // It reads the same buffer in the file's own layout.
  Subgraph& other = file.subgraph();
  other.outputs = {
      other.op("GATHER", {other.op("DEQUANTIZE", {other.tensor(f16, {1, 2}, {{2, 1}})}), other.input(i32, {1})})};
  file.sign("rows", 1);
  const std::vector<Model> models = file.models();
  CHECK(models[0].trainable_variables().empty());
  models[0].set_trainable(true);
  const std::vector<Variable> trained = models[0].trainable_variables();
  REQUIRE(trained.size() == 2);
  CHECK(trained[0].name() == "t0");
  const Tensor x = gpu().tensor({1, 2}, {3.0F, 5.0F});
  const ValueAndGrad found = value_and_grad([&] { return sum(models[0](x)); }, trained);
  CHECK(found.value.item() == 28);
  CHECK(matches(found.gradients[0].value, {2, 1}, {6, 10}));
  CHECK(matches(found.gradients[1].value, {1}, {2}));
  trained[0].assign(found.gradients[0].value);
  CHECK(matches(models[1].run(NamedTensors{{"x0", gpu().tensor({1}, {0})}}).at("y0"), {1, 2}, {6, 10}));
}

TEST_CASE("TensorFlow Lite's variables last from run to run, and reset to their first values", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  g.add("CALL_ONCE", {}, {}, {Kind::call_once, {{0, 1}}});
  const int total = variable_handle(g, "total");
  const int old = g.op("READ_VARIABLE", {total});
  const int negated = g.op("NEG", {old});
  // No output depends on the assignment.
  g.add("ASSIGN_VARIABLE", {total, g.op("ADD", {old, g.input(f32, {2})})}, {});
  g.outputs = {old};
  add_initializer(file);
  Subgraph& peek = file.subgraph();
  peek.outputs = {peek.op("READ_VARIABLE", {variable_handle(peek, "total")})};
  file.sign("peek", 2);
  const std::vector<Model> models = file.models();
  const Tensor x = gpu().tensor({2}, {1.0F, 2.0F});
  models[0].prepare({{2}});
  CHECK(matches(models[0](x), {2}, {10, 20}));
  CHECK(matches(models[0](x), {2}, {11, 22}));
  CHECK(matches(models[0].cut({"t" + std::to_string(negated)})(x), {2}, {-12, -24}));
  CHECK(matches(models[1].run(Tensors{})[0], {2}, {13, 26}));
  models[0].reset_states();
  CHECK(matches(models[1].run(Tensors{})[0], {2}, {10, 20}));
}

TEST_CASE("a TensorFlow Lite loop grows its values, and assigns through a handle that it is given", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  g.add("CALL_ONCE", {}, {}, {Kind::call_once, {{0, 1}}});
  const Ints last{g.tensor(i32), g.tensor(handle), g.tensor(f32)};
  g.add("WHILE", {g.scalar(0), variable_handle(g, "total"), g.input(f32, {1})}, last, {Kind::loop, {{0, 2}, {1, 3}}});
  g.outputs = {last[2], g.op("READ_VARIABLE", {last[1]})};
  add_initializer(file);
  Subgraph& test = file.subgraph();
  Subgraph& body = file.subgraph();
  for (Subgraph* each : {&test, &body}) {
    for (const Type type : {i32, handle, f32}) each->input(type, {});
  }
  test.outputs = {test.op("LESS", {0, test.ints({2})}, {}, boolean)};
  const int total = body.op("READ_VARIABLE", {1});
  body.add("ASSIGN_VARIABLE", {1, body.op("ADD", {total, total})}, {});
  body.outputs = {body.op("ADD", {0, body.scalar(1)}, {}, i32), 1, body.op("CONCATENATION", {2, total})};
  const Model model = file.model();
  const Tensors first = model.run(Tensors{gpu().ones({1})});
  CHECK(matches(first[0], {5}, {1, 10, 20, 20, 40}));
  CHECK(matches(first[1], {2}, {40, 80}));
  CHECK(matches(model.run(Tensors{gpu().ones({1})})[1], {2}, {160, 320}));
}

TEST_CASE("a TensorFlow Lite branch goes by the value of its condition, whatever its rank", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  g.outputs = {g.op("IF", {g.input(boolean, {1}), g.input(f32, {1})}, {Kind::branch, {{0, 1}, {1, 2}}})};
  Subgraph& yes = file.subgraph();
  yes.outputs = {yes.op("STABLEHLO_COMPOSITE", {yes.input(f32, {1})}, {Kind::composite, {{1, 3}}})};
  for (const char* name : {"NEG", "SQUARE"}) {
    Subgraph& each = file.subgraph();
    each.outputs = {each.op(name, {each.input(f32, {1})})};
  }
  const Model model = file.model();
  const Tensor x = gpu().tensor({1}, {3.0F});
  CHECK(matches(model.run(Tensors{gpu().tensor({1}, {true}), x})[0], {1}, {9}));
  CHECK(matches(model.run(Tensors{gpu().tensor({1}, {false}), x})[0], {1}, {-3}));
}

}  // namespace fragflow::test::lite
