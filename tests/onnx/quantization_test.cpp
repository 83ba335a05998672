#include "tests/onnx/op_cases.h"

namespace fragflow::test {

TEST_CASE("ONNX's quantisation rounds halves to even and saturates", "[onnx][onnx_quantization]") {
  const OnnxValues x = kF32({2, 3}, {1, 3, 5, -8, 12, 1000});
  check_onnx_cases({
      {"QuantizeLinear", {x, kF32(2)}, {kU8({2, 3}, {0, 2, 2, 0, 6, 255})}, {}, 10},
      {"QuantizeLinear", {x, kF32({2, 4}), kI8({1, -127})}, {kI8({2, 3}, {1, 3, 3, -128, -124, 123})}, {{"axis", 0}}},
      {"QuantizeLinear",
       {x, kF32({2, 2}, {1, 5, 4, 10})},
       {kI8({2, 3}, {1, 3, 1, -2, 3, 7})},
       {{"block_size", 2}, {"output_dtype", OnnxType::int4}}},
      {"DequantizeLinear", {kU8.counting({2, 2}), kF32({2, 4}), kU8({1, 2})}, {kF32({2, 2}, {-2, -4, 2, 4})}},
      {"DynamicQuantizeLinear", {kF32({-10, 1, 500})}, {kU8({0, 5, 255}), kF32(2), kU8(5)}},
      {"DynamicQuantizeLinear", {kF32({0, 0, 0})}, {kU8({0, 0, 0}), kF32(1), kU8(0)}},
  });
}

TEST_CASE("ONNX's integer products are exact past the digits of a float", "[onnx][onnx_quantization]") {
  check_onnx_cases({
      {"MatMulInteger",
       {kU8.filled({1, 601}, 255), kI8.filled({601, 2}, 127), {}, kI8({-128, 0})},
       {kI32({1, 2}, {601 * 255 * 255, 601 * 255 * 127})}},
      {"MatMulInteger", {kU8.counting({2, 2}), kU8({1, 2}), kU8({0, 1})}, {kI32({2, 5})}},
      {"ConvInteger",
       {kU8.filled({1, 601, 1}, 255), kU8.filled({2, 601, 1}, 0), {}, kU8({255, 3})},
       {kI32({1, 2, 1}, {-601 * 255 * 255, -601 * 255 * 3})}},
  });
}

TEST_CASE("ONNX's quantised operators rescale their results", "[onnx][onnx_quantization]") {
  const OnnxValues x = kU8({1, 2}, {3, 5});
  const OnnxValues half = kF32(0.5);
  const OnnxValues unit = kF32(1);
  const OnnxValues one = kU8(1);
  const OnnxValues w = kI8({2, 2}, {1, 2, 3, 4});
  check_onnx_cases({
      {"QLinearMatMul", {x, half, one, w, kF32({1, 2}), kI8({0, 1}), kF32(2), one}, {kU8({1, 2}, {5, 8})}},
      {"QLinearConv",
       {kU8({1, 2, 1}, {3, 5}), half, one, kI8({2, 2, 1}, {1, 3, 2, 4}), kF32({1, 2}), kI8({0, 1}), kF32(2), one,
        kI32({-4, 2})},
       {kU8({1, 2, 1}, {3, 9})}},
      {"com.microsoft.QGemm",
       {x, half, one, w, kF32({1, 2}), kI8({0, 1}), kI32({2, 0})},
       {kF32({1, 2}, {12, 32})},
       {{"transB", 1}, {"alpha", 2.0}}},
      {"com.microsoft.MatMulIntegerToFloat", {x, w, half, unit, one, {}, kF32({1, 2})}, {kF32({1, 2}, {8, 12})}},
      {"com.microsoft.QLinearAdd", {x, half, one, x, unit, {}, half, one}, {kU8({1, 2}, {9, 15})}},
      {"com.microsoft.QLinearMul", {x, half, one, x, unit, {}, half}, {kU8({1, 2}, {6, 20})}},
      {"com.microsoft.QLinearConcat",
       {unit, one, x, half, one, x, unit, kU8(0)},
       {kU8({1, 4}, {2, 3, 4, 6})},
       {{"axis", 1}}},
      {"com.microsoft.QLinearSoftmax", {x, unit, one, kF32(0.01), kU8(0)}, {kU8({1, 2}, {12, 88})}, {{"opset", 13}}},
      // The real values are -3.5 and -2.5, and their mean is 6 steps below the zero point.
      {"com.microsoft.QLinearReduceMean",
       {x, half, kU8(10), half, kU8(100)},
       {kU8({94})},
       {{"axes", std::vector{1}}, {"keepdims", 0}}},
      {"com.microsoft.QLinearGlobalAveragePool",
       {kU8.counting({1, 2, 2}), unit, one, half, one},
       {kU8({1, 1, 2}, {1, 3})},
       {{"channels_last", 1}}},
  });
  CHECK(refuses([&] { run_onnx_case({"com.microsoft.QLinearSigmoid", {x, half, one}, {}}); }, {"input 3 is missing"}));
}

}  // namespace fragflow::test
