#include <algorithm>
#include <limits>
#include <numbers>

#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/tfjs/export_ops.h"
#include "runtime/graph/graph_ops.h"
#include "runtime/ops/elementwise.h"

namespace fragflow {
namespace {

/// The rows that TensorFlow.js has under the same name.
constexpr const char* kRowsOfTheSameName[] = {"Sub",        "DivNoNan", "Pow",          "SquaredDifference",
                                              "SelectV2",   "Neg",      "Abs",          "Sign",
                                              "Square",     "Sqrt",     "Rsqrt",        "Reciprocal",
                                              "Exp",        "Expm1",    "Log",          "Log1p",
                                              "Erf",        "Sin",      "Cos",          "Tan",
                                              "Asin",       "Acos",     "Atan",         "Atan2",
                                              "Sinh",       "Cosh",     "Asinh",        "Acosh",
                                              "Atanh",      "Equal",    "NotEqual",     "Less",
                                              "LessEqual",  "Greater",  "GreaterEqual", "IsNan",
                                              "IsInf",      "IsFinite", "LogicalNot",   "LogicalAnd",
                                              "LogicalOr",  "Real",     "Imag",         "ComplexAbs",
                                              "Relu",       "Relu6",    "Prelu",        "Elu",
                                              "Selu",       "Sigmoid",  "Tanh",         "Softplus",
                                              "ClipByValue"};

/// A row's inputs and then its attrs, with the numbers as constants.
Tensors row_operands(const ExportCall& call) {
  DType dtype = DType::float32;
  for (std::size_t i = call.node.is(elementwise_op("SelectV2")) ? 1 : 0; i < call.in.size(); ++i) {
    if (call.in[i].defined()) dtype = call.in[i].dtype();
  }
  Tensors operands = call.in;
  const auto* attrs = std::any_cast<ElementwiseAttrs>(&call.any_attrs);
  for (std::size_t i = 0; attrs != nullptr && i < attrs->numbers.size(); ++i) {
    if (!attrs->numbers[i]) continue;
    operands.resize(std::max(operands.size(), i + 1));
    operands[i] = call.number(attrs->numbers[i].value(), dtype);
  }
  return operands;
}

/// A reader of graph models knows a bias by its BiasAdd, and trains it.
bool adds_bias(const ExportCall& call) {
  const Tensors& in = call.in;
  return in[0].defined() && in[1].defined() && call.graph.from(call.node.inputs[1]).is(kWeight) && in[0].rank() > 1 &&
         in[1].shape() == Shape{in[0].shape()[-1]};
}

/// TensorFlow.js's Complex does not broadcast.
Tensor in_shape_of_both(const Tensor& x, const Tensor& other) { return where(equal(other, other), x, x); }

/// TensorFlow.js lists BitwiseAnd, but cannot run it.
Tensor bitwise_and_by_arithmetic(const ExportCall& call, const Tensors& in) {
  std::vector<int> powers(31);
  for (std::size_t bit = 0; bit < powers.size(); ++bit) powers[bit] = 1 << bit;
  const Tensor places = call.list(powers);
  const auto bits = [&](const Tensor& x) { return mod(floor_divide(expand_dims(x, -1), places), 2); };
  const Tensor low = sum(bits(in[0]) * bits(in[1]) * places, -1);
  return where(maximum(in[0], in[1]) < 0, low + std::numeric_limits<int>::min(), low);
}

}  // namespace

void add_elementwise_exports(ExportRules& rules) {
  using C = ExportCall&;
  using In = const Tensors&;
  const auto row = [&](std::string_view name, auto write) {
    rules[&elementwise_op(name)] = [write](C c) { return Tensors{write(c, row_operands(c))}; };
  };
  const auto spelled = [&](std::string_view name, Tensor (*write)(In)) {
    row(name, [write](C, In in) { return write(in); });
  };
  const auto renamed = [&](std::string_view name, const char* op) {
    row(name, [op](C c, In in) { return c.as(op, in); });
  };

  for (const char* name : kRowsOfTheSameName) renamed(name, name);
  renamed("Multiply", "Mul");
  renamed("Mod", "FloorMod");
  renamed("LogicalXor", "NotEqual");
  row("Add", [](C c, In in) { return c.as(adds_bias(c) ? "BiasAdd" : "AddV2", in); });
  row("RealDiv", [](C c, In in) {
    return c.as("RealDiv", {cast(in[0], c.result().dtype), cast(in[1], c.result().dtype)});
  });
  row("Maximum", [](C c, In in) { return c.as(in[0].dtype() == DType::boolean ? "LogicalOr" : "Maximum", in); });
  row("Minimum", [](C c, In in) { return c.as(in[0].dtype() == DType::boolean ? "LogicalAnd" : "Minimum", in); });
  row("LeakyRelu", [](C c, In in) { return c.as("LeakyRelu", c.in, {{"alpha", host_values(in.at(1)).floats[0]}}); });
  for (const char* name : {"Floor", "Ceil", "Round"}) {
    row(name, [name](C c, In in) { return c.as(in[0].dtype() == DType::int32 ? "Identity" : name, in); });
  }
  row("FloorDiv",
      [](C c, In in) { return in[0].dtype() == DType::int32 ? c.as("FloorDiv", in)[0] : floor(in[0] / in[1]); });
  row("Complex", [](C c, In in) {
    return c.as("Complex", {in_shape_of_both(in[0], in[1]), in_shape_of_both(in[1], in[0])});
  });
  row("BitwiseAnd", bitwise_and_by_arithmetic);

  spelled("_StraightThrough", [](In in) { return in[0]; });
  spelled("_SquaredNorm", [](In in) { return in[0] * in[0] + in[1] * in[1]; });
  spelled("BitwiseOr", [](In in) { return in[0] - bitwise_and(in[0], in[1]) + in[1]; });
  spelled("BitwiseXor", [](In in) { return bitwise_or(in[0], in[1]) - bitwise_and(in[0], in[1]); });
  spelled("Conj", [](In in) { return complex(real(in[0]), -imag(in[0])); });
  spelled("Erfc", [](In in) { return 1 - erf(in[0]); });
  spelled("Step", [](In in) { return where(in[0] <= 0, in.at(1), sign(in[0])); });
  spelled("Swish", [](In in) { return in[0] * sigmoid(in[0]); });
  spelled("Mish", [](In in) { return in[0] * tanh(softplus(in[0])); });
  spelled("Softsign", [](In in) { return in[0] / (abs(in[0]) + 1); });
  spelled("HardSigmoid", [](In in) { return clip(in[0] * in.at(1) + 0.5, 0, 1); });
  spelled("HardSwish", [](In in) { return in[0] * hard_sigmoid(in[0], 1.0 / 6); });
  spelled("Gelu", [](In in) { return in[0] * (erf(in[0] * (1 / std::numbers::sqrt2)) * 0.5 + 0.5); });
  spelled("ApproximateGelu", [](In in) {
    constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return in[0] * sigmoid(in[0] * (square(in[0]) * (0.044715 * kSlope) + kSlope));
  });

  rules[&kCast] = [](C c) { return c.as("Cast", c.in, {{"DstT", c.attrs<CastAttrs>().dtype}}); };
  rules[&kAddN] = [](C c) { return c.as("AddN", c.in, {{"N", static_cast<int>(c.in.size())}}); };
}

}  // namespace fragflow
