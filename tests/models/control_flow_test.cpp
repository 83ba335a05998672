#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"

namespace fragflow::test {
namespace {

/// Builds a loop in TensorFlow 1's form.
class FrameBuilder {
 public:
  FrameBuilder(TestGraph& graph, std::string name) : graph_{graph}, name_{std::move(name)} {}

  Edge enter(Edge value) { return graph_.add("Enter", {value}, {{"frame_name", name_}}); }
  /// The Merge of a variable that starts at `initial`.
  Edge carry(Edge initial) { return graph_.add("Merge", {enter(initial)}); }
  void repeat_while(Edge condition) { condition_ = graph_.add("LoopCond", {condition}); }

  /// Closes a variable's cycle, and gives its Exit.
  Edge update(Edge merge, const std::function<Edge(Edge)>& next) {
    const Edge branch = graph_.add("Switch", {merge, condition_});
    const Edge back = graph_.add("NextIteration", {next(graph_.add("Identity", {{branch.node, 1}}))});
    graph_.main.nodes[merge.node].inputs.push_back(back);
    return graph_.add("Exit", {branch});
  }

  /// Counts from 0 up to `limit`, and gives the counter as the body sees it.
  Edge count_to(Edge limit) {
    const Edge counter = carry(graph_.scalar(0));
    repeat_while(graph_.add("Less", {counter, enter(limit)}));
    Edge inside;
    update(counter, [&](Edge i) { return graph_.add("AddV2", {inside = i, graph_.scalar(1)}); });
    return inside;
  }

 private:
  TestGraph& graph_;
  std::string name_;
  Edge condition_;
};

std::string function_text(std::string_view name, const std::vector<std::string>& arguments,
                          const std::vector<std::string>& nodes, const std::vector<std::string>& results) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> edges;
  for (const std::string& argument : arguments) inputs.push_back(fmt::format(R"({{"name":"{}"}})", argument));
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(fmt::format(R"({{"name":"r{}"}})", i));
    edges.push_back(fmt::format(R"("r{}":"{}")", i, results[i]));
  }
  return fmt::format(R"({{"signature":{{"name":"{}","inputArg":[{}],"outputArg":[{}]}},"nodeDef":[{}],"ret":{{{}}}}})",
                     name, ModelText::joined(inputs), ModelText::joined(outputs), ModelText::joined(nodes),
                     ModelText::joined(edges));
}

/// Multiplies x by the matrix w for as long as its sum is below a limit.
ModelText while_model_text() {
  ModelText text;
  text.add("x", "Placeholder");
  text.constant<float>("w", {2, 2}, {2, 0, 0, 3});
  text.add("loop", "StatelessWhile", R"("x","w")",
           R"("cond":{"func":{"name":"small"}},"body":{"func":{"name":"grow"}})");
  text.store<int>("small/axes", R"("shape":[2],"dtype":"int32")", {0, 1});
  text.store<float>("small/limit", R"("shape":[],"dtype":"float32")", {20});
  text.functions = {function_text("small", {"a", "m"},
                                  {ModelText::node("small/axes", "Const"), ModelText::node("small/limit", "Const"),
                                   ModelText::node("sum", "Sum", R"("a","small/axes:output:0")"),
                                   ModelText::node("less", "Less", R"("sum:output:0","small/limit:output:0")")},
                                  {"less:z:0"}),
                    function_text("grow", {"a", "m"}, {ModelText::node("product", "MatMul", R"("a","m")")},
                                  {"product:product:0", "m"})};
  return text;
}

}  // namespace

TEST_CASE("Switch and Merge run only the side that is taken", "[model]") {
  TestGraph graph;
  const Edge x = graph.floats();
  const Edge branch = graph.add("Switch", {x, graph.input({"flag", DType::boolean})});
  const Edge pivot = graph.named("pivot", graph.add("Identity", {{branch.node, 1}}));
  const Edge if_true = graph.scalar(7.0F);
  graph.main.nodes[if_true.node].controls = {pivot.node};
  const Edge merge = graph.add("Merge", {if_true, graph.add("Reshape", {branch, graph.list({2})})});
  const Model built = graph.model({merge, {merge.node, 1}});
  const Model model = GENERATE(false, true) ? saved_and_reloaded(built) : built;

  const Tensors taken = model.run(Tensors{gpu().zeros({3}), gpu().scalar(true)});
  CHECK(matches(taken[0], {}, {7}));
  CHECK(matches(taken[1], {}, {0}));
  const Tensors otherwise{gpu().tensor({1, 2}, {1.0F, 2.0F}), gpu().scalar(false)};
  CHECK(matches(model.run(otherwise)[0], {2}, {1, 2}));
  CHECK(refuses([&] { built.run(otherwise, {.outputs = {"pivot"}}); }, {"pivot", "not taken"}));
}

TEST_CASE("frames nest, and count on the host", "[model]") {
  TestGraph graph;
  FrameBuilder outer{graph, "outer"};
  FrameBuilder inner{graph, "inner"};
  const Edge i = graph.named("inside", outer.count_to(graph.scalar(4)));
  const Model built = graph.model({outer.update(outer.carry(graph.floats()), [&](Edge x) {
    inner.count_to(i);
    return inner.update(inner.carry(x), [&](Edge y) { return graph.add("Mul", {y, graph.scalar(2.0F)}); });
  })});
  const Model model = GENERATE(false, true) ? saved_and_reloaded(built) : built;
  const Tensor x = gpu().tensor({2}, {1.0F, -0.5F});
  CHECK(matches(model(x), {2}, {64, -32}));
  const Statistics warm = work_done_by([&] { model(x); });
  CHECK(warm.uploads + warm.readbacks == 0);
  CHECK(matches(grad([&](const Tensors& in) { return sum(model(in[0])); }, {x})[0], {2}, {64, 64}));
  CHECK(refuses([&] { built(x, {.outputs = {"inside"}}); }, {"inside the loop"}));
}

TEST_CASE("a loop reads a tensor list and writes a tensor array", "[model]") {
  TestGraph graph;
  const Edge x = graph.floats();
  const Edge unknown = graph.scalar(-1);
  const Edge rows = graph.add("TensorListFromTensor", {x, unknown});
  const Edge length = graph.add("TensorListLength", {rows});
  const Edge array = graph.add("TensorArrayV3", {length});
  FrameBuilder loop{graph, "rows"};
  const Edge i = loop.count_to(length);
  const Edge flow = loop.update(loop.carry({array.node, 1}), [&](Edge before) {
    const Edge row = graph.add("TensorListGetItem", {loop.enter(rows), i, unknown});
    const Edge scaled = graph.add("Mul", {row, graph.add("Cast", {i}, {{"DstT", DType::float32}})});
    return graph.add("TensorArrayWriteV3", {loop.enter(array), i, scaled, before});
  });
  const Edge all =
      graph.add("Range", {graph.scalar(0), graph.add("TensorArraySizeV3", {array, flow}), graph.scalar(1)});
  const Model model = graph.model({graph.add("TensorArrayGatherV3", {array, all, flow})});
  CHECK(matches(model(gpu().ones({3, 2})), {3, 2}, {0, 0, 1, 1, 2, 2}));
}

TEST_CASE("lists are values, whose unwritten items are zeros", "[model]") {
  TestGraph graph;
  const Edge x = graph.floats();
  const Edge shape = graph.list({2});
  const Edge empty = graph.add("TensorListReserve", {shape, graph.scalar(2)});
  const Edge written = graph.add("TensorListSetItem", {empty, graph.ints("index"), x});
  const Edge pushed = graph.add("TensorListPushBack", {written, x});
  const Edge popped = graph.add("TensorListPopBack", {pushed, shape});
  const Model model =
      graph.model({graph.add("TensorListStack", {popped, shape}), graph.add("TensorListConcatV2", {pushed}),
                   graph.add("TensorListStack", {empty, shape})});
  const Tensor item = gpu().tensor({2}, {1.0F, 2.0F});
  const Tensors outputs = model.run(Tensors{item, gpu().scalar(1)});
  CHECK(matches(outputs[0], {2, 2}, {0, 0, 1, 2}));
  CHECK(matches(outputs[1], {6}, {0, 0, 1, 2, 1, 2}));
  CHECK(matches(outputs[2], {2, 2}, {0, 0, 0, 0}));
  CHECK(refuses([&] { model.run(Tensors{item, gpu().scalar(2)}); }, {"TensorListSetItem", "index is 2", "2 items"}));
}

TEST_CASE("items that were never written cost nothing until they are joined", "[model]") {
  constexpr int kItems = 1 << 24;
  const std::string op = GENERATE("TensorListStack", "TensorListConcatV2", "TensorListGather");
  const auto joined = [&](int items, int width) {
    TestGraph graph;
    const Edge shape = graph.list({width});
    const Edge empty = graph.add("TensorListReserve", {shape, graph.scalar(items)});
    Edges inputs{graph.add("TensorListSetItem", {empty, graph.scalar(7), graph.floats()}), shape};
    if (op == "TensorListGather") {
      inputs.insert(inputs.begin() + 1, graph.add("Range", {graph.scalar(0), graph.scalar(items), graph.scalar(1)}));
      if (items == kItems) inputs[0] = empty;
    }
    return graph.model({graph.add(op, inputs)})(gpu().ones({width}));
  };
  CHECK(refuses([&] { joined(kItems, 1024); }, {op, "limit"}, ErrorCode::resource_exhausted));
  Tensor y;
  CHECK(work_done_by([&] { y = joined(50'000, 2); }).draws < 20);
  CHECK(matches(argwhere(reshape(y, {-1})), {2, 1}, {14, 15}));
}

TEST_CASE("a loop or a call on a branch that is not taken does not run, and a message is not needed", "[model]") {
  ModelText text = while_model_text();
  text.nodes.pop_back();
  text.add("flag", "Placeholder", "", R"("dtype":{"type":"DT_BOOL"})");
  text.add("branch", "Switch", R"("x","flag")");
  text.add("text", "StringFormat", R"("branch:1")");
  text.add("print", "PrintV2", R"("text")");
  text.add("taken", GENERATE("While", "PartitionedCall"), R"("x","w","^print")",
           R"("cond":{"func":{"name":"small"}},"body":{"func":{"name":"grow"}},"f":{"func":{"name":"grow"}})");
  text.add("sign", "Sign", R"("taken")");
  text.add("y", "Merge", R"("sign","branch")");
  const Model model = text.load();
  const Tensor x = gpu().tensor({1, 2}, {2.0F, 3.0F});
  CHECK(matches(model.run({{"x", x}, {"flag", gpu().scalar(true)}}).at("y"), {1, 2}, {1, 1}));
  CHECK(matches(model.run({{"x", x}, {"flag", gpu().scalar(false)}}).at("y"), {1, 2}, {2, 3}));
}

TEST_CASE("While runs its functions, and a weight that it captures can be trained", "[model]") {
  const Model loaded = while_model_text().load();
  const Model model = GENERATE(false, true) ? saved_and_reloaded(loaded) : loaded;
  const Tensor x = gpu().ones({1, 2});
  CHECK(matches(model(x), {1, 2}, {8, 27}));
  CHECK(matches(model(x * 10), {1, 2}, {10, 10}));
  model.set_trainable(true);
  const Gradients gradients = value_and_grad([&] { return sum(model(x)); }, model.trainable_variables()).gradients;
  REQUIRE(gradients.size() == 1);
  CHECK(matches(gradients[0].value, {2, 2}, {12, 19, 19, 27}));
}

TEST_CASE("If and Case pick a function, whose edges name their outputs", "[model]") {
  ModelText text;
  text.add("x", "Placeholder");
  text.add("which", "Placeholder", "", R"("dtype":{"type":"DT_INT64"})");
  text.add("if", "If", R"("which","x")",
           R"("then_branch":{"func":{"name":"rank"}},"else_branch":{"func":{"name":"same"}})");
  text.add("case", "Case", R"("which","x")", R"("branches":{"list":{"func":[{"name":"rank"},{"name":"same"}]}})");
  text.functions = {function_text("rank", {"a"}, {ModelText::node("top", "TopK", R"("a")")}, {"top:indices:0"}),
                    function_text("same", {"a"}, {}, {"a"})};
  const Model model = GENERATE(false, true) ? saved_and_reloaded(text.load()) : text.load();
  const Tensor x = gpu().tensor({2}, {3.0F, 5.0F});
  const NamedTensors zero = model.run({{"x", x}, {"which", gpu().scalar(0)}});
  CHECK(matches(zero.at("if"), {2}, {3, 5}));
  CHECK(matches(zero.at("case"), {1}, {1}));
  const NamedTensors beyond = model.run({{"x", x}, {"which", gpu().scalar(9)}});
  CHECK(matches(beyond.at("if"), {1}, {1}));
  CHECK(matches(beyond.at("case"), {2}, {3, 5}));
}

TEST_CASE("an edge within a function finds the outputs of an op that gives a list", "[model]") {
  const auto gathering = [](int ragged_rank) {
    ModelText text;
    text.add("x", "Placeholder");
    text.constant<int>("outer", {3}, {0, 1, 3});
    text.constant<int>("inner", {4}, {0, 1, 2, 4});
    text.constant<int>("row", {1}, {1});
    text.add("y", "PartitionedCall", R"("outer","inner","x","row")", R"("f":{"func":{"name":"pick"}})");
    // The readers of the gather come before it.
    text.functions = {function_text("pick", {"a", "b", "c", "d"},
                                    {ModelText::node("values", "Neg", R"("gather:output_dense_values:0")"),
                                     ModelText::node("splits", "Neg", R"("gather:output_nested_splits:1")"),
                                     ModelText::node("gather", "RaggedGather", R"("a","b","c","d")",
                                                     fmt::format(R"("OUTPUT_RAGGED_RANK":{{"i":{}}})", ragged_rank))},
                                    {"values:y:0", "splits:y:0"})};
    text.fields = R"("signature":{"outputs":{"a":{"name":"y:0"},"b":{"name":"y:1"}}},)";
    return text;
  };
  const Model loaded = gathering(2).load();
  for (const Model& model : {loaded, saved_and_reloaded(loaded)}) {
    const Tensors outputs = model.run(Tensors{gpu().arange(5, 9)});
    CHECK(matches(outputs[0], {3}, {-6, -7, -8}));
    CHECK(matches(outputs[1], {3}, {0, -1, -3}));
  }
  CHECK(file_is_refused(gathering(-9), {"OUTPUT_RAGGED_RANK is -9"}));
}

TEST_CASE("a constant that several functions name is one variable", "[model]") {
  ModelText text;
  text.add("x", "Placeholder");
  text.add("once", "PartitionedCall", R"("x")", R"("f":{"func":{"name":"f"}})");
  text.add("twice", "PartitionedCall", R"("once")", R"("f":{"func":{"name":"g"}})");
  text.store<float>("w", R"("shape":[1],"dtype":"float32")", {2});
  for (const char* name : {"f", "g"}) {
    text.functions.push_back(function_text(
        name, {"a"}, {ModelText::node("w", "Const"), ModelText::node("y", "Mul", R"("a","w:output:0")")}, {"y:z:0"}));
  }
  const Model model = text.load();
  REQUIRE(model.variables().size() == 1);
  model.variables()[0].assign(gpu().full({1}, 3));
  CHECK(matches(model(gpu().ones({1})), {1}, {9}));
  CHECK(matches(saved_and_reloaded(model)(gpu().ones({1})), {1}, {9}));
}

TEST_CASE("a function that calls itself or is missing is refused", "[model]") {
  constexpr std::string_view kCallee = R"("f":{"func":{"name":"again"}})";
  ModelText text;
  text.add("x", "Placeholder");
  text.add("y", "PartitionedCall", R"("x")", kCallee);
  CHECK(refuses([&] { text.load(); }, {"node y", "no function again"}));
  text.functions = {function_text("again", {"a"}, {ModelText::node("b", "PartitionedCall", R"("a")", kCallee)}, {"b"})};
  CHECK(refuses([&] { text.load(); }, {"limit of 32"}, ErrorCode::resource_exhausted));
}

}  // namespace fragflow::test
