#include "fragflow/fragflow.h"
#include "tests/models/model_support.h"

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

/// With `as_constants`, small inputs start on the host; otherwise all are on the GPU.
void check_examples(const std::vector<OpExample>& examples, bool as_constants = false) {
  for (const OpExample& example : examples) {
    CAPTURE(example.op, as_constants);
    TestGraph graph;
    std::vector<Edge> edges;
    Tensors inputs;
    for (const HostTensor& input : example.inputs) {
      edges.push_back(as_constants ? graph.constant(input)
                                   : graph.input({fmt::format("x{}", edges.size()), input.dtype}));
      if (!as_constants) inputs.push_back(input.upload(gpu()));
    }
    const Model model = graph.model({{graph.add(example.op, edges, example.attrs).node, example.output}});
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
      {"BatchMatMulV2", {host_floats({1, 2, 2}, {1, 2, 3, 4}), matrix}, {1, 2, 2}, {-3, 11, -5, 25}, {{"adj_y", true}}},
      {"Einsum", {matrix}, {2}, {4, 2}, {{"equation", "ij->j"s}}},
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
