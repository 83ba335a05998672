#include <cmath>

#include "tests/onnx/op_cases.h"

namespace fragflow::test {

TEST_CASE("ONNX's shaping ops take the forms of old and new opsets", "[onnx][onnx_shaping]") {
  const OnnxValues x = kF32.counting({2, 3});
  const OnnxValues row = kF32({1, 2, 3});
  const std::vector one{1};
  check_onnx_cases({
      {"Shape", {kF32.counting({1, 2, 3})}, {kI64({2})}, {{"start", -2}, {"end", 2}}},
      {"Reshape", {x, kI64({0, 1, -1})}, {kF32.counting({2, 1, 3})}},
      {"Reshape", {kF32.counting({0, 3}), kI64({3, 0})}, {kF32.counting({3, 0})}, {{"allowzero", 1}}},
      {"Flatten", {x}, {kF32.counting({6, 1})}, {{"axis", 2}}},
      {"Squeeze", {kF32.counting({1, 1, 2})}, {kF32.counting({1, 2})}, {{"axes", one}}, 11},
      {"Unsqueeze", {x, kI64({-1, 0})}, {kF32.counting({1, 2, 3, 1})}},
      {"Concat", {kF32.counting({0}), x}, {x}, {{"axis", 1}}},
      {"Split", {row}, {kF32({1}), kF32({2, 3})}, {{"split", std::vector{1, 2}}}, 11},
      {"Split", {row}, {kF32({1, 2}), kF32({3})}, {{"num_outputs", 2}}},
      {"Slice", {x}, {kF32({2, 2}, {1, 2, 4, 5})}, {{"starts", one}, {"ends", std::vector{99}}, {"axes", one}}, 9},
      {"Slice", {row, kI64({-1}), kI64({-99}), {}, kI64({-2})}, {kF32({3, 1})}},
      {"Slice", {row, kI64({-99}), kI64({-99}), {}, kI64({-1})}, {kF32({1})}},
      {"Pad", {row}, {kF32({7, 1, 2})}, {{"pads", std::vector{1, -1}}, {"value", 7.0}}, 10},
      {"Pad", {x, kI64({0, 1}), kF32(7), kI64({-1})}, {kF32({2, 4}, {0, 1, 2, 7, 3, 4, 5, 7})}},
      {"Pad", {row, kI64({2, -1})}, {kF32({1, 2, 1, 2})}, {{"mode", "reflect"}}},
      {"Pad", {row, kI64({0, 5})}, {kF32({1, 2, 3, 2, 1, 2, 3, 2})}, {{"mode", "reflect"}}},
      {"Pad", {row, kI64({2, 1})}, {kF32({1, 1, 1, 2, 3, 3})}, {{"mode", "edge"}}},
      {"Pad", {row, kI64({4, 1})}, {kF32({3, 1, 2, 3, 1, 2, 3, 1})}, {{"mode", "wrap"}}},
      {"CenterCropPad", {x, kI64({3, 2})}, {kF32({3, 2}, {0, 1, 3, 4, 0, 0})}},
      {"Expand", {row, kI64({2, 1})}, {kF32({2, 3}, {1, 2, 3, 1, 2, 3})}},
      {"Range", {kI64(5), kI64(0), kI64(-2)}, {kI64({5, 3, 1})}},
      {"Range", {kI64(5), kI64(0), kI64(1)}, {kI64.counting({0})}},
      {"EyeLike", {x}, {kF32({2, 3}, {0, 1, 0, 0, 0, 1})}, {{"k", 1}}},
      {"Trilu", {x, kI64(1)}, {kF32({2, 3}, {0, 1, 0, 3, 4, 5})}, {{"upper", 0}}},
      {"DepthToSpace",
       {kF32.counting({1, 8, 1, 1})},
       {kF32({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7})},
       {{"blocksize", 2}}},
      {"DepthToSpace",
       {kF32.counting({1, 8, 1, 1})},
       {kF32.counting({1, 2, 2, 2})},
       {{"blocksize", 2}, {"mode", "CRD"}}},
      {"SpaceToDepth",
       {kF32.counting({1, 2, 2, 2})},
       {kF32({1, 8, 1, 1}, {0, 4, 1, 5, 2, 6, 3, 7})},
       {{"blocksize", 2}}},
      {"ReverseSequence", {x, kI64({2, 1, 0})}, {kF32({2, 3}, {3, 1, 2, 0, 4, 5})}},
  });
}

TEST_CASE("ONNX's indices may count from the end", "[onnx][onnx_shaping]") {
  const OnnxValues x = kF32.counting({2, 3});
  const OnnxValues thrice = kI64({4, 1}, {1, -1, 0, 1});
  check_onnx_cases({
      {"Gather", {x, kI64(-1)}, {kF32({2, 5})}, {{"axis", 1}}},
      {"Gather", {kF32({7, 8, 9}), kI64({-3, 1})}, {kF32({7, 8})}},
      {"GatherElements", {x, kI64({1, 2}, {-1, 0})}, {kF32({1, 2}, {3, 1})}},
      {"GatherND", {x, kI64({1, 2}, {-1, -2})}, {kF32({4})}},
      {"GatherND", {x, kI64({2, 1}, {-1, 0})}, {kF32({2, 3})}, {{"batch_dims", 1}}},
      {"Scatter",
       {x, kI64({2, 1}, {-1, 0}), kF32({2, 1}, {8, 9})},
       {kF32({2, 3}, {0, 1, 8, 9, 4, 5})},
       {{"axis", 1}},
       10},
      {"ScatterND", {kF32({2, 3}), thrice, kF32({5, 7, 1, 2})}, {kF32({3, 17})}, {{"reduction", "add"}}},
      {"ScatterND", {kF32({2, 3}), thrice, kF32({5, 7, 1, 2})}, {kF32({2, 210})}, {{"reduction", "mul"}}},
      {"ScatterND", {kF32({2, 3}), thrice, kF32({5, 7, 1, 2})}, {kF32({2, 7})}, {{"reduction", "max"}}},
      {"TensorScatter",
       {x, kF32({2, 2}, {6, 7, 8, 9}), kI64({2, 0})},
       {kF32({2, 3}, {7, 1, 6, 8, 9, 5})},
       {{"axis", 1}, {"mode", "circular"}},
       24},
      {"OneHot", {kI64({-1, 0, 2}), kI64(2), kF32({3, 4})}, {kF32({2, 3}, {3, 4, 3, 4, 3, 3})}, {{"axis", 0}}},
  });
  CHECK(refuses([&] { run_onnx_case({"Gather", {x, kI64({0, -3})}, {}}); }, {"indices is -3", "-2 to 1"}));
}

TEST_CASE("ONNX's ops pick elements by their values", "[onnx][onnx_shaping]") {
  const OnnxValues x = kF32({2, 1, 2, 0});
  const OnnxTestAttrs grams{{"mode", "TFIDF"},
                            {"min_gram_length", 1},
                            {"max_gram_length", 2},
                            {"max_skip_count", 1},
                            {"pool_int64s", std::vector{5, 5, 7}},
                            {"ngram_counts", std::vector{0, 1}},
                            {"ngram_indexes", std::vector{0, 1}},
                            {"weights", std::vector{0.5F, 3.0F}}};
  check_onnx_cases({
      {"TopK", {x}, {kF32({2, 2}), kI64({0, 2})}, {{"k", 2}}, 9},
      {"TopK", {x, kI64({3})}, {kF32({0, 1, 2}), kI64({3, 1, 0})}, {{"largest", 0}}},
      {"Unique", {x}, {kF32({0, 1, 2}), kI64({3, 1, 0}), kI64({2, 1, 2, 0}), kI64({1, 1, 2})}},
      {"NonZero", {kF32({2, 2}, {0, 1, 1, 0})}, {kI64({2, 2}, {0, 1, 1, 0})}},
      {"Compress", {x, kFlags({0, 1, 1})}, {kF32({1, 2})}},
      {"TfIdfVectorizer", {kI64({5, 5, 5, 7})}, {kF32({1.5, 6})}, grams},
  });
}

TEST_CASE("ONNX's shaping ops refuse operands that give no shape", "[onnx][onnx_shaping]") {
  const OnnxValues nan = kF32(std::nan(""));
  CHECK(refuses([&] { run_onnx_case({"Range", {kI64(0), nan, kI64(1)}, {}}); }, {"Range", "finite"}));
  CHECK(refuses([&] { run_onnx_case({"TopK", {kF32(1), kI64({1})}, {}}); }, {"TopK", "axis"}));
}

TEST_CASE("ONNX's shape arithmetic neither draws nor reads back", "[onnx][onnx_shaping]") {
  const Model model = OnnxBuilder{}
                          .input("x")
                          .initializer(onnx_ints("last", {1}, {-1}))
                          .initializer(onnx_ints("two", {1}, {2}))
                          .initializer(onnx_floats("half", {}, {0.5F}))
                          .node("Shape", {"x"}, {"shape"})
                          .node("Gather", {"shape", "last"}, {"area"})
                          .node("CastLike", {"area", "half"}, {"real"})
                          .node("Pow", {"real", "half"}, {"root"})
                          .node("CastLike", {"root", "area"}, {"side"})
                          .node("Div", {"side", "two"}, {"quotient"})
                          .node("ConstantOfShape", {"two"}, {"ones"}, {{"value", onnx_ints("", {1}, {1})}})
                          .node("Concat", {"ones", "quotient", "last"}, {"lengths"}, {{"axis", 0}})
                          .node("Reshape", {"x", "lengths"}, {"y"})
                          .output("y")
                          .load();
  const Tensor x = random_floats({1, 196}, 1);
  const Statistics before = gpu().statistics();
  CHECK(model.run({x})[0].shape() == Shape{1, 1, 7, 28});
  CHECK(gpu().statistics().draws == before.draws);
  CHECK(gpu().statistics().readbacks == before.readbacks);
}

}  // namespace fragflow::test
