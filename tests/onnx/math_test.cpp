#include <cmath>
#include <limits>

#include "fragflow/reduce.h"
#include "tests/onnx/op_cases.h"

namespace fragflow::test {

TEST_CASE("ONNX's integers behave as in their declared type", "[onnx][onnx_math]") {
  check_onnx_cases({
      {"Add", {kU8({200, 3}), kU8({100, 4})}, {kU8({44, 7})}},
      {"Mul", {kI8({100, -128}), kI8({2, -1})}, {kI8({-56, -128})}},
      {"Div", {kI64({7, -7, 7, -8}), kI64({2, 2, -2, 2})}, {kI64({3, -3, -3, -4})}},
      {"Div", {kU32({4e9, 4e9, 5, 4294967295}), kU32({3, 3e9, 3e9, 1})}, {kU32({1333333333, 1, 0, 4294967295})}},
      {"Mod", {kI64({7, -7}), kI64({-3, 3})}, {kI64({-2, 2})}},
      {"Mod", {kI64({7, -7}), kI64({-3, 3})}, {kI64({1, -1})}, {{"fmod", 1}}},
      {"Less", {kU32({4e9, 1}), kU32({1, 4e9})}, {kFlags({0, 1})}},
      {"Pow", {kI64({3, 16}), kF32({19, 0.6})}, {kI64({1162261467, 5})}},
      {"BitShift", {kU8({129, 1}), kU8({1, 8})}, {kU8({2, 0})}, {{"direction", "LEFT"}}},
      {"BitShift", {kU32({4e9, 4e9, 4e9}), kU32({0, 31, 32})}, {kU32({4e9, 1, 0})}, {{"direction", "RIGHT"}}},
      {"BitwiseNot", {kU8({0, 200})}, {kU8({255, 55})}},
      {"Cast", {kI64({200, -129})}, {kI8({-56, 127})}, {{"to", OnnxType::int8}}},
      {"Cast", {kF32({-2.7, 2.7})}, {kI64({-2, 2})}, {{"to", OnnxType::int64}}},
      {"Cast", {kU32({4e9, 7})}, {kF32({4e9, 7})}, {{"to", OnnxType::float32}}},
      {"CastLike", {kF32({4e9, 7}), kU32(0)}, {kU32({4e9, 7})}},
      {"BitCast", {kF32({1, -2})}, {kI32({0x3f800000, -0x40000000})}, {{"to", OnnxType::int32}}, 26},
  });
}

TEST_CASE("ONNX's elementwise ops take the forms of old and new opsets", "[onnx][onnx_math]") {
  const double infinity = std::numeric_limits<double>::infinity();
  check_onnx_cases({
      {"Add",
       {kF32.counting({2, 2}), kF32({10, 20})},
       {kF32({2, 2}, {10, 11, 22, 23})},
       {{"broadcast", 1}, {"axis", 0}},
       6},
      {"PRelu", {kF32.filled({1, 2, 2}, -1), kF32({2, 3})}, {kF32({1, 2, 2}, {-2, -2, -3, -3})}, {}, 6},
      {"PRelu", {kF32.filled({1, 2, 2}, -1), kF32({2, 3})}, {kF32({1, 2, 2}, {-2, -3, -2, -3})}},
      {"Clip", {kF32({-3, 3})}, {kF32({-1, 3})}, {{"min", -1.0}}, 10},
      {"Clip", {kF32({-3, 3}), {}, kF32(1)}, {kF32({-3, 1})}},
      {"Clip", {kF32({-3, 3}), kF32(2), kF32(1)}, {kF32({1, 1})}},
      {"HardSigmoid", {kF32({-3, 1})}, {kF32({0, 0.75})}, {{"alpha", 0.5}, {"beta", 0.25}}},
      {"Celu", {kF32({-2, 1})}, {kF32({2 * std::expm1(-1), 1})}, {{"alpha", 2.0}}},
      {"Selu", {kF32({-1, 1})}, {kF32({6 * std::expm1(-1), 3})}, {{"alpha", 2.0}, {"gamma", 3.0}}},
      {"Mean", {kF32({1, 2}), kF32(3), kF32({5, 7})}, {kF32({3, 4})}},
      {"IsInf", {kF32({-infinity, infinity})}, {kFlags({1, 0})}, {{"detect_positive", 0}}},
      {"Det", {kF32({2, 3, 3}, {0, 2, 1, 1, 0, 0, 4, 1, 3, 0, 1, 2, 0, 3, 4, 0, 5, 6})}, {kF32({-5, 0})}},
  });
}

TEST_CASE("ONNX's reductions take their axes as an attribute or an input", "[onnx][onnx_math]") {
  const OnnxValues x = kF32.counting({2, 2});
  check_onnx_cases({
      {"ReduceSum", {x}, {kF32({2, 1}, {1, 5})}, {{"axes", std::vector{-1}}}, 11},
      {"ReduceSum", {x, kI64({0})}, {kF32({2, 4})}, {{"keepdims", 0}}, 13},
      {"ReduceMax", {x, kI64.filled({0}, 0)}, {kF32({1, 1}, {3})}},
      {"ReduceSumSquare", {x}, {kF32({2, 2}, {0, 1, 4, 9})}, {{"noop_with_empty_axes", 1}}},
      {"ReduceMean", {kI32({-1, -4})}, {kI32({-2})}},
      {"ReduceMax", {kI8.filled({0}, 0)}, {kI8({-128})}},
      {"ArgMax", {kF32({3, 1, 3, 0})}, {kI64({2})}, {{"select_last_index", 1}}},
      {"CumSum", {kF32({1, 2, 3}), kI64(0)}, {kF32({5, 3, 0})}, {{"exclusive", 1}, {"reverse", 1}}},
  });
}

TEST_CASE("ONNX's arithmetic on constants is refused where it has no answer", "[onnx][onnx_math]") {
  CHECK(refuses([] { run_onnx_case({"Div", {kI64(1), kI64(0)}, {}}); }, {"divisor"}));
  CHECK(refuses(
      [] {
        run_onnx_case({"Mul", {kI64(1e5), kI64(1e5)}, {}});
      },
      {"int64", "does not fit"}, ErrorCode::unimplemented));
}

TEST_CASE("a sum or a product of 64-bit ONNX constants is right or refused", "[onnx][onnx_math]") {
  const OnnxValues large = kI64({2e9, 2e9});
  const OnnxOpCase row = GENERATE_COPY(
      OnnxOpCase{"ReduceSum", {large}, {}}, OnnxOpCase{"ReduceL1", {large}, {}},
      OnnxOpCase{"ReduceProd", {kI64({65536, 65536})}, {}}, OnnxOpCase{"ReduceSumSquare", {kI64({50000})}, {}},
      OnnxOpCase{"CumSum", {large, kI64(0)}, {}}, OnnxOpCase{"CumProd", {large, kI64(0)}, {}, {}, 26});
  CAPTURE(row.op);
  CHECK(refuses([&] { run_onnx_case(row); }, {"int64", "does not fit"}, ErrorCode::unimplemented));
}

TEST_CASE("a sum or a product of 64-bit ONNX integers that fits is exact", "[onnx][onnx_math]") {
  check_onnx_cases({
      {"ReduceSum", {kI64({2e9, 2e9, -2e9, 1})}, {kI64({2000000001})}},
      {"ReduceProd", {kI64({2, 2}, {65536, 3, 65536, 5}), kI64({1})}, {kI64({2, 1}, {196608, 327680})}},
      {"CumSum", {kI64({2e9, -2e9, 2e9}), kI64(0)}, {kI64({2e9, 0, 2e9})}},
  });
  const Statistics before = gpu().statistics();
  const Tensor count = run_onnx_case({"ReduceProd", {kI64({2, 50000, 1000})}, {}})[0];
  CHECK(gpu().statistics().readbacks == before.readbacks);
  CHECK(matches(count, {1}, {1e8}));

  const OnnxOpCase unsigned_sum{"ReduceSum", {OnnxMaker{OnnxType::uint64}({2e9, 2e9})}, {}};
  CHECK(refuses([&] { run_onnx_case(unsigned_sum, true); }, {"uint64", "does not fit"}, ErrorCode::unimplemented));
}

TEST_CASE("ONNX's random ops follow their parameters and their seed", "[onnx][onnx_math]") {
  const OnnxOpCase row{
      "RandomUniform", {}, {}, {{"shape", std::vector{999}}, {"low", 2.0}, {"high", 4.0}, {"seed", 1.0}}};
  const Tensor x = run_onnx_case(row)[0];
  CHECK(mean(x).item() == Approx(3).margin(0.1));
  CHECK(matches(run_onnx_case(row)[0], Array{x}));
  CHECK(mean(run_onnx("RandomNormalLike", {x}, {{"mean", 5.0}, {"seed", 1.0}})[0]).item() == Approx(5).margin(0.2));
}

}  // namespace fragflow::test
