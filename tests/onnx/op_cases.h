#pragma once

#include <string>
#include <vector>

#include "tests/onnx/builder.h"

// Tables of single nodes with their inputs and results.

namespace fragflow::test {

/// A tensor in a table. With no type, it is an absent input.
struct OnnxValues {
  OnnxType type = OnnxType::undefined;
  Shape shape{};
  std::vector<double> values{};
};

/// Makes `OnnxValues` of one type: `kI64(3)` is a scalar, `kI64({3})` a vector, and `kI64({1, 1}, {3})` a matrix.
struct OnnxMaker {
  OnnxType type;

  OnnxValues operator()(double value) const { return {type, {}, {value}}; }
  OnnxValues operator()(std::initializer_list<double> values) const {
    return {type, {static_cast<int>(values.size())}, values};
  }
  OnnxValues operator()(const Shape& shape, const std::vector<double>& values) const { return {type, shape, values}; }
  /// 0, 1, 2...
  OnnxValues counting(const Shape& shape) const;
  OnnxValues filled(const Shape& shape, double value) const {
    return {type, shape, std::vector<double>(shape.elements(), value)};
  }
};
inline constexpr OnnxMaker kF32{OnnxType::float32}, kI64{OnnxType::int64}, kI32{OnnxType::int32},
    kU32{OnnxType::uint32}, kI8{OnnxType::int8}, kU8{OnnxType::uint8}, kFlags{OnnxType::boolean};

struct OnnxOpCase {
  std::string op;
  std::vector<OnnxValues> inputs;
  std::vector<OnnxValues> outputs;
  OnnxTestAttrs attrs{};
  int opset = 21;
};

/// Runs a node whose inputs are constants of the model or, with `are_given`, its inputs.
Tensors run_onnx_case(const OnnxOpCase& row, bool are_given = false);
/// Checks each row's outputs both ways.
void check_onnx_cases(const std::vector<OnnxOpCase>& rows);

}  // namespace fragflow::test
