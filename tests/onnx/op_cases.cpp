#include "tests/onnx/op_cases.h"

#include <cstdint>
#include <numeric>

namespace fragflow::test {
namespace {

/// A uint32 keeps its bits.
std::vector<int> held_integers(const OnnxValues& x) {
  std::vector<int> held;
  for (const double value : x.values) held.push_back(static_cast<int>(static_cast<std::int64_t>(value)));
  return held;
}

Tensor uploaded_values(const OnnxValues& x) {
  if (dtype_of(x.type) == DType::int32) return gpu().tensor(x.shape, held_integers(x));
  if (x.type == OnnxType::boolean) return gpu().tensor(x.shape, std::vector<bool>(x.values.begin(), x.values.end()));
  return gpu().tensor(x.shape, std::vector<float>(x.values.begin(), x.values.end()));
}

}  // namespace

OnnxValues OnnxMaker::counting(const Shape& shape) const {
  OnnxValues x = filled(shape, 0);
  std::iota(x.values.begin(), x.values.end(), 0);
  return x;
}

Tensors run_onnx_case(const OnnxOpCase& row, bool are_given) {
  OnnxBuilder builder{row.opset};
  OnnxNames inputs;
  Tensors given;
  for (const OnnxValues& x : row.inputs) {
    const std::string name = x.type == OnnxType::undefined ? "" : "x" + std::to_string(inputs.size());
    inputs.push_back(name);
    if (name.empty()) continue;
    if (are_given) {
      builder.input(name, x.type);
      given.push_back(uploaded_values(x));
    } else if (x.type == OnnxType::float32) {
      builder.initializer(onnx_floats(name, x.shape, {x.values.begin(), x.values.end()}));
    } else {
      builder.initializer(onnx_ints(name, x.shape, {x.values.begin(), x.values.end()}, x.type));
    }
  }
  OnnxNames outputs{"y0"};
  while (outputs.size() < row.outputs.size()) outputs.push_back("y" + std::to_string(outputs.size()));
  for (const std::string& name : outputs) builder.output(name);
  return builder.node(row.op, inputs, outputs, row.attrs).load().run(given);
}

void check_onnx_cases(const std::vector<OnnxOpCase>& rows) {
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const OnnxOpCase& row = rows[index];
    for (const bool are_given : {false, true}) {
      CAPTURE(index, row.op, are_given);
      Tensors results;
      CHECK_NOTHROW(results = run_onnx_case(row, are_given));
      for (std::size_t i = 0; i < results.size(); ++i) {
        CHECK(results[i].dtype() == dtype_of(row.outputs[i].type));
        CHECK(matches(results[i], Array{uploaded_values(row.outputs[i])}));
      }
    }
  }
}

}  // namespace fragflow::test
