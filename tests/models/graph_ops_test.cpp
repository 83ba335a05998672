#include <limits>

#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"
#include "tests/ops/math_support.h"

// The kernels have tests of their own. These check that each op hands them TensorFlow's inputs and attributes rightly.

namespace fragflow::test {
namespace {

using namespace std::string_literals;
using IntList = std::vector<int>;

HostTensor host_floats(const Shape& shape, std::vector<float> values) {
  return {DType::float32, shape, std::move(values)};
}
HostTensor host_ints(const Shape& shape, IntList values) { return {DType::int32, shape, {}, std::move(values)}; }
HostTensor host_bools(const Shape& shape, IntList values) { return {DType::boolean, shape, {}, std::move(values)}; }
HostTensor ivec(IntList values) { return HostTensor::list(std::move(values)); }
HostTensor fvec(const std::vector<float>& values) { return host_floats({static_cast<int>(values.size())}, values); }
template <typename T>
HostTensor one(T value) {
  return HostTensor::scalar(value);
}

struct OpExample {
  std::string op;
  std::vector<HostTensor> inputs;
  Shape shape;
  std::vector<double> expected;
  Attrs attrs{};
  int output = 0;
};

/// With `as_constants`, the inputs start on the host; otherwise they are on the GPU, and are added to `inputs`.
Model example_model(const OpExample& example, bool as_constants, Tensors& inputs) {
  TestGraph graph;
  Edges edges;
  for (const HostTensor& input : example.inputs) {
    edges.push_back(as_constants ? graph.constant(input)
                                 : graph.input({fmt::format("x{}", edges.size()), input.dtype}));
    if (!as_constants) inputs.push_back(input.upload(gpu()));
  }
  return graph.model({{graph.add(example.op, edges, example.attrs).node, example.output}});
}

CheckResult op_is_refused(const std::string& op, const std::vector<HostTensor>& operands, const Attrs& attrs,
                          bool as_constants, const std::string& fragment,
                          ErrorCode code = ErrorCode::invalid_argument) {
  Tensors inputs;
  return refuses(
      [&] {
        example_model({op, operands, {}, {}, attrs}, as_constants, inputs).run(inputs);
      },
      {op, fragment}, code);
}

constexpr HeldType kUint8Type{"DT_UINT8", DType::int32, 8, true};
constexpr HeldType kInt16Type{"DT_INT16", DType::int32, 16};
constexpr HeldType kUint32Type{"DT_UINT32", DType::int32, 32, true};
constexpr HeldType kInt64Type{"DT_INT64", DType::int32, 64};

void check_examples(const std::vector<OpExample>& examples, bool as_constants = false) {
  for (const OpExample& example : examples) {
    CAPTURE(example.op, as_constants);
    Tensors inputs;
    const Model model = example_model(example, as_constants, inputs);
    Tensor result;
    const Statistics work = work_done_by([&] { result = model.run(inputs)[0]; });
    CHECK(matches(result, example.shape, example.expected));
    if (as_constants) CHECK(work.draws == 0);
  }
}

}  // namespace

TEST_CASE("shape arithmetic gives the same on the host as on the GPU", "[model]") {
  const HostTensor dims = ivec({2, -7, 5, 3});
  const std::vector<OpExample> examples = {
      {"AddV2", {dims, one(1)}, {4}, {3, -6, 6, 4}},
      {"FloorDiv", {dims, one(2)}, {4}, {1, -4, 2, 1}},
      {"FloorMod", {dims, one(3)}, {4}, {2, 2, 2, 0}},
      {"Maximum", {one(3), dims}, {4}, {3, 3, 5, 3}},
      {"Less", {dims, one(3)}, {4}, {1, 1, 0, 0}},
      {"Cast", {fvec({1.9F, -1.9F})}, {2}, {1, -1}, {{"DstT", DType::int32}}},
      {"Prod", {dims, ivec({0})}, {1}, {-210}, {{"keep_dims", true}}},
      {"StridedSlice", {dims, ivec({-2}), ivec({0}), ivec({1})}, {}, {5}, {{"shrink_axis_mask", 1}}},
      {"StridedSlice", {dims, ivec({1}), ivec({0}), ivec({1})}, {3}, {-7, 5, 3}, {{"end_mask", 1}}},
      {"StridedSlice", {dims, ivec({-9}), ivec({-1}), ivec({1})}, {3}, {2, -7, 5}},
      {"Slice", {dims, ivec({2}), ivec({-1})}, {2}, {5, 3}},
      {"GatherV2", {dims, ivec({3, 0}), one(0)}, {2}, {3, 2}},
      {"Pack", {ivec({1, 2}), ivec({3, 4})}, {2, 2}, {1, 2, 3, 4}},
      {"ConcatV2", {ivec({1}), ivec({3, 4}), one(0)}, {3}, {1, 3, 4}},
      {"Unpack", {dims}, {}, {5}, {{"num", 4}}, 2},
      {"Reshape", {dims, ivec({2, 2})}, {2, 2}, {2, -7, 5, 3}},
      {"ExpandDims", {dims, one(-1)}, {4, 1}, {2, -7, 5, 3}},
      {"InvertPermutation", {ivec({2, 0, 1})}, {3}, {1, 2, 0}},
      {"Roll", {dims, one(1), one(0)}, {4}, {3, 2, -7, 5}},
      {"Range", {one(5), one(0), one(-2)}, {3}, {5, 3, 1}},
      {"Div", {dims, one(-2)}, {4}, {-1, 3, -2, -1}},
      {"Mul", {dims, one(3)}, {4}, {6, -21, 15, 9}, {{"T", kInt64Type}}},
      {"Cast", {fvec({2.5F, -7})}, {2}, {2, -7}, {{"DstT", kInt64Type}}},
      {"Cast", {ivec({300, -1})}, {2}, {44, 255}, {{"DstT", kUint8Type}}},
      {"Squeeze", {ivec({4})}, {}, {4}},
      {"Range", {one(2), one(5), one(1)}, {3}, {2, 3, 4}},
      {"Fill", {ivec({2}), one(7)}, {2}, {7, 7}},
      {"SelectV2", {host_bools({}, {0}), ivec({1}), ivec({2})}, {1}, {2}},
      {"Shape", {host_ints({1, 2}, {0, 0})}, {2}, {1, 2}},
      {"Size", {dims}, {}, {4}},
      {"BroadcastArgs", {ivec({2, 1}), ivec({3})}, {2}, {2, 3}},
  };
  check_examples(examples, GENERATE(false, true));
}

TEST_CASE("shape arithmetic that overflows wraps as on the GPU", "[model]") {
  TestGraph graph;
  const Edge sum = graph.add("AddV2", {graph.scalar(2'147'483'647), graph.scalar(1)});
  CHECK(matches(graph.model({sum}).run(Tensors{})[0], {}, {-2'147'483'648.0}));
}

TEST_CASE("maths ops follow TensorFlow", "[model]") {
  const HostTensor matrix = host_floats({2, 2}, {1, -2, 3, 4});
  check_examples({
      {"Div", {ivec({7, -7}), one(2)}, {2}, {3, -3}},
      {"Mod", {ivec({7, -7}), one(3)}, {2}, {1, -1}},
      {"Mean", {ivec({1, 2}), one(0)}, {}, {1}},
      {"Sum", {matrix, ivec({})}, {2, 2}, {1, -2, 3, 4}},
      {"Select", {host_bools({2}, {1, 0}), matrix, host_floats({2, 2}, {0, 0, 0, 0})}, {2, 2}, {1, -2, 0, 0}},
      {"AddN", {matrix, matrix, matrix}, {2, 2}, {3, -6, 9, 12}},
      {"ClipByValue", {matrix, one(0.0F), one(3.5F)}, {2, 2}, {1, 0, 3, 3.5}},
      {"LeakyRelu", {matrix}, {2, 2}, {1, -1, 3, 4}, {{"alpha", 0.5F}}},
      {"ReluGrad", {fvec({5, 5}), fvec({0, 7})}, {2}, {0, 5}},
      {"Relu6Grad", {fvec({5, 5}), fvec({1, 7})}, {2}, {5, 0}},
      {"LeakyReluGrad", {fvec({5, 5}), fvec({-1, 7})}, {2}, {1, 5}},
      {"SigmoidGrad", {fvec({0.5, 1}), fvec({8, 8})}, {2}, {2, 0}},
      {"TanhGrad", {fvec({0.5, 1}), fvec({8, 8})}, {2}, {6, 0}},
      {"Erfc", {fvec({0, 1})}, {2}, {1, 0.1572992}},
      {"Cumsum", {matrix, one(1)}, {2, 2}, {-2, 0, 4, 0}, {{"exclusive", true}, {"reverse", true}}},
      {"ArgMax", {matrix, one(1)}, {2}, {0, 1}},
      {"FakeQuantWithMinMaxArgs",
       {fvec({-1, 1.4F, 9})},
       {3},
       {0, 1, 3},
       {{"min", 0.0F}, {"max", 3.0F}, {"num_bits", 2}}},
      {"FakeQuantWithMinMaxVars", {fvec({2}), one(-6.0F), one(6.0F)}, {1}, {1.9764706}},
      {"BatchMatMulV2", {host_floats({1, 2, 2}, {1, 2, 3, 4}), matrix}, {1, 2, 2}, {-3, 11, -5, 25}, {{"adj_y", true}}},
      {"Einsum", {matrix}, {2}, {4, 2}, {{"equation", "ij->j"s}}},
  });
}

TEST_CASE("integers and casts follow TensorFlow's types", "[model]") {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const HostTensor extremes =
      host_ints({3, 2}, {kMostInt, kMostInt - 1, kLeastInt, kLeastInt + 1, 16'777'217, 16'777'217});
  check_examples({
      {"Cast", {fvec({40000.5F, -3.5F})}, {2}, {-25536, -3}, {{"DstT", kInt16Type}}},
      {"Cast", {fvec({-0.5F, 0})}, {2}, {1, 0}, {{"DstT", DType::boolean}}},
      {"Cast",
       {fvec({2049, 2051, 65519, -65520, 0x1.8p-24F})},
       {5},
       {2048, 2052, 65504, -kInfinite, 0x1p-23},
       {{"DstT", HeldType{"DT_HALF", DType::float32, 16}}}},
      {"Cast",
       {fvec({257, 259, 0x1.01p127F, 0x1.03p-1F})},
       {4},
       {256, 260, 0x1p127, 0x1.04p-1},
       {{"DstT", HeldType{"DT_BFLOAT16", DType::float32, 16}}}},
      {"Sub", {ivec({3, 200}), one(5)}, {2}, {254, 195}, {{"T", kUint8Type}}},
      {"Sum", {ivec({30000, 30000}), one(0)}, {}, {-5536}, {{"T", kInt16Type}}},
      {"Sum", {ivec({kMostInt, 5, -7}), one(0)}, {}, {kMostInt - 2}, {{"T", kInt64Type}}},
      {"Invert", {ivec({0, 200})}, {2}, {255, 55}, {{"T", kUint8Type}}},
      {"LeftShift", {ivec({3, 1}), ivec({7, 9})}, {2}, {128, 128}, {{"T", kUint8Type}}},
      {"RightShift", {ivec({-5, kLeastInt, kMostInt}), ivec({1, 31, 30})}, {3}, {-3, -1, 1}},
      {"Div", {ivec({kLeastInt, 6}), one(-3)}, {2}, {715'827'882, -2}},
      {"TruncateDiv", {fvec({7, -7}), one(2.0F)}, {2}, {3, -3}},
  });
  Tensors inputs;
  const Model means = example_model({"Mean", {extremes, one(1)}}, false, inputs);
  CHECK(means.run(inputs)[0].to_vector<int>() == IntList{kMostInt - 1, kLeastInt + 1, 16'777'217});
  CHECK(means.run(Tensors{gpu().full({1, 100'000}, -3, DType::int32), inputs[1]})[0].to_vector<int>() == IntList{-3});
}

TEST_CASE("a wide integer that leaves int32 is refused", "[model]") {
  const bool on_host = GENERATE(false, true);
  const auto is_refused = [&](const std::string& op, const std::vector<HostTensor>& inputs, const Attrs& attrs) {
    return op_is_refused(op, inputs, attrs, on_host, "does not fit int32", ErrorCode::unimplemented);
  };
  CHECK(is_refused("Cast", {fvec({1, 3e9F})}, {{"DstT", kInt64Type}}));
  CHECK(is_refused("Cast", {ivec({1, -1})}, {{"DstT", kUint32Type}}));
  CHECK(is_refused("AddV2", {ivec({kMostInt}), one(1)}, {{"T", kInt64Type}}));
  CHECK(is_refused("Mul", {ivec({65536}), one(65536)}, {{"T", kInt64Type}}));
  CHECK(is_refused("Prod", {ivec({100'000, 100'000}), one(0)}, {{"T", kInt64Type}}));
  CHECK(is_refused("Sub", {ivec({1}), one(2)}, {{"T", kUint32Type}}));
  CHECK(is_refused("LeftShift", {ivec({1}), one(40)}, {{"T", kInt64Type}}));
}

TEST_CASE("a value is cast to a wide integer and back without passing through int32", "[model]") {
  const auto through = [](const HeldType& type, const Tensor& x) {
    TestGraph graph;
    const Edge wide = graph.add("Identity", {graph.add("Cast", {graph.input({"x", x.dtype()})}, {{"DstT", type}})});
    return graph.model({graph.add("Cast", {wide}, {{"DstT", DType::float32}})})(x);
  };
  CHECK(matches(through(kInt64Type, gpu().tensor({3}, {3e9F, -3e12F, -2.5F})), {3}, {3e9, -3e12, -2}));
  CHECK(matches(through(kUint32Type, gpu().tensor({2}, {-256, 7})), {2}, {0x1p32 - 256, 7}));
}

TEST_CASE("what TensorFlow refuses is refused where the host sees it", "[model]") {
  const HostTensor matrix = host_floats({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(op_is_refused("GatherV2", {matrix, one(-1), one(1)}, {}, true, "-1"));
  CHECK(op_is_refused("GatherV2", {matrix, one(2), one(0)}, {}, true, "indices"));
  CHECK(op_is_refused("GatherNd", {matrix, ivec({2, 0})}, {}, true, "indices"));
  CHECK(op_is_refused("ScatterNd", {host_ints({1, 1}, {3}), fvec({1}), ivec({3})}, {}, true, "indices"));
  CHECK(op_is_refused("FloorMod", {one(1), one(0)}, {}, true, "divisor"));
  CHECK(op_is_refused("Range", {one(5), one(0), one(1)}, {}, true, "delta"));
  CHECK(op_is_refused("EnsureShape", {matrix}, {{"shape", Shape{-1, 2}}}, false, "[-1,2]"));
  CHECK(op_is_refused("MatrixDiagPartV3", {matrix, one(1), one(0.0F)}, {}, true, "k is", ErrorCode::unimplemented));
}

TEST_CASE("fake quantisation has the gradient of clipping", "[model]") {
  TestGraph graph;
  const Edges inputs{graph.floats(), graph.weight(gpu().tensor({3}, {0.0F, -3.0F, 0.0F})),
                     graph.weight(gpu().tensor({3}, {3.0F, 3.0F, 0.0F}))};
  const Model model = graph.model({graph.add("FakeQuantWithMinMaxVarsPerChannel", inputs, {{"num_bits", 2}})});
  const Tensor x = gpu().tensor({2, 3}, {1.4F, 1.4F, 5.0F, 9.0F, -9.0F, -5.0F});
  CHECK(matches(model(x), {2, 3}, {1, 2, 0, 3, -4, 0}));
  CHECK(matches(grad([&](const Tensors& in) { return sum(model(in[0])); }, {x})[0], {2, 3}, {1, 1, 1, 0, 0, 1}));
}

TEST_CASE("norms, diagonals and segments follow TensorFlow", "[model]") {
  const HostTensor matrix = host_floats({3, 2}, {1, -2, -3, 4, 5, -6});
  const HostTensor ids = ivec({0, 0, 2});
  check_examples({
      {"EuclideanNorm", {fvec({3, -4}), one(0)}, {}, {5}},
      {"L2Loss", {fvec({3, -4})}, {}, {12.5}},
      {"Xdivy", {fvec({0, 4}), fvec({0, 2})}, {2}, {0, 2}},
      {"Xlogy", {fvec({0, 2}), fvec({0, 2})}, {2}, {0, 1.3862944}},
      {"Xlog1py", {fvec({0, 2}), fvec({-1, 1})}, {2}, {0, 1.3862944}},
      {"Bucketize", {matrix}, {3, 2}, {2, 1, 0, 2, 2, 0}, {{"boundaries", std::vector{-2.0F, 1.0F}}}},
      {"ListDiff", {ivec({1, 2, 3}), ivec({2})}, {2}, {0, 2}, {}, 1},
      {"MatrixDiag", {fvec({1, 2})}, {2, 2}, {1, 0, 0, 2}},
      {"MatrixDiagV3", {fvec({1, 2}), one(0), one(3), one(-1), one(9.0F)}, {3, 2}, {1, 9, 9, 2, 9, 9}},
      {"MatrixDiagPartV3", {matrix, one(0), one(0.0F)}, {2}, {1, 4}},
      {"MatrixSetDiagV3", {matrix, fvec({7, 8}), one(0)}, {3, 2}, {7, -2, -3, 8, 5, -6}},
      {"SegmentSum", {matrix, ids}, {3, 2}, {-2, 2, 0, 0, 5, -6}},
      {"SegmentMean", {matrix, ids}, {3, 2}, {-1, 1, 0, 0, 5, -6}},
      {"SegmentMax", {matrix, ids}, {3, 2}, {1, 4, 0, 0, 5, -6}},
      {"SegmentMin", {matrix, ids}, {3, 2}, {-3, -2, 0, 0, 5, -6}},
      {"UnsortedSegmentMax", {ivec({4, 9, 6}), ivec({1, -1, 1}), one(2)}, {2}, {kLeastInt, 6}},
      {"TensorScatterMax", {fvec({1, 5}), host_ints({3, 1}, {0, 1, 0}), fvec({3, 4, 2})}, {2}, {3, 5}},
      {"TensorScatterMin", {fvec({1, 5}), host_ints({3, 1}, {0, 1, 0}), fvec({3, 4, 2})}, {2}, {1, 4}},
  });
}

TEST_CASE("network ops follow TensorFlow", "[model]") {
  const HostTensor image = host_floats({1, 2, 2, 1}, {1, 2, 3, 4});
  const HostTensor planes = host_floats({1, 2, 1, 2}, {1, 2, 3, 4});
  const HostTensor ones = host_floats({2, 2, 1, 1}, {1, 1, 1, 1});
  const Attrs valid{{"padding", "VALID"s}};
  const Attrs pool{{"padding", "VALID"s}, {"ksize", IntList{1, 2, 2, 1}}};
  const HostTensor corner = host_floats({1, 1, 1, 1}, {8});
  check_examples({
      {"Conv2D", {image, ones}, {1, 2, 2, 1}, {10, 6, 7, 4}, {{"padding", "SAME"s}}},
      {"Conv2D",
       {image, ones},
       {1, 2, 1, 1},
       {3, 10},
       {{"padding", "EXPLICIT"s}, {"explicit_paddings", IntList{0, 0, 1, 0, 0, 0, 0, 0}}}},
      {"Conv2D", {planes, host_floats({1, 1, 1, 2}, {10, 100})}, {1, 2, 1, 2}, {10, 200, 30, 400}, valid},
      {"_FusedConv2D",
       {planes, host_floats({1, 1, 2, 2}, {1, 0, 0, -1}), fvec({10, 0}), one(0.5F)},
       {1, 2, 1, 2},
       {11, 12, -1.5, -2},
       {{"padding", "VALID"s}, {"data_format", "NCHW"s}, {"fused_ops", std::vector{"BiasAdd"s, "Prelu"s}}}},
      {"_FusedConv2D",
       {planes, host_floats({1, 1, 1, 2}, {10, 100}), fvec({1, 2})},
       {1, 2, 1, 2},
       {11, 202, 31, 402},
       {{"padding", "VALID"s}, {"fused_ops", std::vector{"BiasAdd"s}}}},
      {"Conv2DBackpropInput", {ivec({1, 2, 2, 1}), ones, corner}, {1, 2, 2, 1}, {8, 8, 8, 8}, valid},
      {"Conv2DBackpropFilter", {image, ivec({2, 2, 1, 1}), corner}, {2, 2, 1, 1}, {8, 16, 24, 32}, valid},
      {"_FusedConv2D",
       {image, host_floats({1, 1, 1, 1}, {-1})},
       {1, 2, 2, 1},
       {0, 0, 0, 0},
       {{"padding", "VALID"s}, {"fused_ops", std::vector{"NoOp"s, "Relu"s}}}},
      {"Conv2DBackpropInput",
       {ivec({1, 2, 1, 2}), host_floats({1, 1, 2, 1}, {1, 10}), host_floats({1, 1, 1, 2}, {3, 4})},
       {1, 2, 1, 2},
       {3, 4, 30, 40},
       {{"padding", "VALID"s}, {"data_format", "NCHW"s}}},
      {"ExtractImagePatches",
       {image},
       {1, 1, 2, 2},
       {1, 3, 2, 4},
       {{"padding", "VALID"s}, {"ksizes", IntList{1, 2, 1, 1}}}},
      {"AvgPool", {image}, {1, 1, 1, 1}, {2.5}, pool},
      {"AvgPoolGrad", {ivec({1, 2, 2, 1}), corner}, {1, 2, 2, 1}, {2, 2, 2, 2}, pool},
      {"MaxPoolGrad", {image, corner, corner}, {1, 2, 2, 1}, {0, 0, 0, 8}, pool},
      {"MaxPoolWithArgmax", {image}, {1, 1, 1, 1}, {3}, pool, 1},
      {"FusedBatchNormV3",
       {planes, fvec({2, 1}), fvec({0, 10}), fvec({1, 0}), fvec({3, 0})},
       {1, 2, 1, 2},
       {0, 1, 13, 14},
       {{"epsilon", 1.0F}, {"data_format", "NCHW"s}}},
      {"FusedBatchNormV3",
       {planes, fvec({2, 1}), fvec({0, 10}), fvec({}), fvec({})},
       {1, 2, 1, 2},
       {-1, 9.5, 1, 10.5},
       {{"epsilon", 3.0F}, {"is_training", true}}},
  });
}

TEST_CASE("shaping and indexing ops follow TensorFlow", "[model]") {
  const HostTensor matrix = host_floats({2, 3}, {1, 2, 3, 4, 5, 6});
  check_examples({
      {"Split", {one(1), matrix}, {2, 1}, {3, 6}, {{"num_split", 3}}, 2},
      {"SplitV", {matrix, ivec({1, -1}), one(1)}, {2, 2}, {2, 3, 5, 6}, {{"num_split", 2}}, 1},
      {"Concat", {one(0), fvec({1}), fvec({2})}, {2}, {1, 2}},
      {"PadV2", {fvec({1}), host_ints({1, 2}, {1, 0}), one(9.0F)}, {2}, {9, 1}},
      {"MirrorPad", {fvec({1, 2}), host_ints({1, 2}, {1, 0})}, {3}, {1, 1, 2}, {{"mode", "SYMMETRIC"s}}},
      {"Reverse", {matrix, host_bools({2}, {1, 0})}, {2, 3}, {4, 5, 6, 1, 2, 3}},
      {"MatrixBandPart", {matrix, one(-1), one(0)}, {2, 3}, {1, 0, 0, 4, 5, 0}},
      {"OneHot", {ivec({0, 2}), one(3), one(5.0F), one(1.0F)}, {3, 2}, {5, 1, 1, 1, 1, 5}, {{"axis", 0}}},
      {"GatherV2", {matrix, host_ints({2, 1}, {2, 0}), one(1)}, {2, 1}, {3, 4}, {{"batch_dims", 1}}},
      {"TensorScatterAdd", {fvec({1, 2}), host_ints({1, 1}, {1}), fvec({5})}, {2}, {1, 7}},
      {"Bincount", {ivec({1, 1, 0}), one(3), ivec({})}, {3}, {1, 2, 0}},
      {"TopKV2", {matrix, one(1)}, {2, 1}, {2, 2}, {}, 1},
      {"Unique", {ivec({4, 2, 4})}, {3}, {0, 1, 0}, {}, 1},
      {"Where", {host_bools({3}, {0, 1, 1})}, {2, 1}, {1, 2}},
      {"SparseToDense", {host_ints({1, 1}, {1}), ivec({3}), fvec({5}), one(-1.0F)}, {3}, {-1, 5, -1}},
      {"RaggedRange", {ivec({0, 5}), ivec({2, 6}), one(1)}, {3}, {0, 1, 5}, {}, 1},
      {"RaggedTensorToTensor",
       {ivec({2, 2}), fvec({1, 2, 3}), one(9.0F), ivec({0, 1, 3})},
       {2, 2},
       {1, 9, 2, 3},
       {{"row_partition_types", std::vector{"ROW_SPLITS"s}}}},
  });
}

TEST_CASE("image ops follow TensorFlow", "[model]") {
  const HostTensor row = host_floats({1, 1, 2, 1}, {0, 4});
  const HostTensor boxes = host_floats({3, 4}, {0, 0, 1, 1, 0, 0, 1, 0.9F, 2, 2, 3, 3});
  const std::vector suppression{boxes, fvec({0.5F, 0.9F, 0.1F}), one(3), one(0.5F), one(0.0F)};
  check_examples({
      {"ResizeBilinear", {row, ivec({1, 4})}, {1, 1, 4, 1}, {0, 2, 4, 4}},
      {"ResizeBilinear", {row, ivec({1, 4})}, {1, 1, 4, 1}, {0, 1, 3, 4}, {{"half_pixel_centers", true}}},
      {"CropAndResize", {row, host_floats({1, 4}, {0, 0, 1, 1}), ivec({0}), ivec({1, 3})}, {1, 1, 3, 1}, {0, 2, 4}},
      {"AdjustContrastv2", {row, one(2.0F)}, {1, 1, 2, 1}, {-2, 6}},
      {"CombinedNonMaxSuppression",
       {host_floats({1, 3, 1, 4}, boxes.floats), host_floats({1, 3, 1}, {0.5F, 0.9F, 0.1F}), one(3), one(3), one(0.5F),
        one(0.0F)},
       {1, 3},
       {0.9, 0.1, 0},
       {},
       1},
      {"NonMaxSuppressionV3", suppression, {2}, {1, 2}},
      {"NonMaxSuppressionV4", suppression, {3}, {1, 2, 0}, {{"pad_to_max_output_size", true}}},
      {"NonMaxSuppressionV4", suppression, {}, {2}, {}, 1},
  });
}

TEST_CASE("a random op gives new numbers at each run", "[model]") {
  TestGraph graph;
  const Model model = graph.model({graph.add("RandomUniform", {graph.list({8})})});
  CHECK(model.run(Tensors{})[0].to_vector() != model.run(Tensors{})[0].to_vector());
}

}  // namespace fragflow::test
