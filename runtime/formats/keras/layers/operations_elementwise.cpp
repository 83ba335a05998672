#include <cmath>
#include <limits>
#include <numbers>

#include "fragflow/autodiff.h"
#include "fragflow/normalization.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/keras/layers/activations.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/ops/elementwise.h"

// Arithmetic, comparisons, logic, casts and activations.

namespace fragflow {
namespace {

using UnaryOperation = Tensor (*)(const Tensor&);
using BinaryOperation = Tensor (*)(const Operand&, const Operand&);

constexpr std::string_view kTwoOperands = "x1|x x2|y|other";

void add_unary_operations(OperationTable& table) {
  using X = const Tensor&;
  using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e, std::numbers::pi;
  const std::pair<std::string_view, UnaryOperation> of_floats[] = {
      {"Ceil ceil", ceil},
      {"Floor floor", floor},
      {"Trunc", truncated},
      {"Sqrt sqrt", sqrt},
      {"Rsqrt rsqrt", rsqrt},
      {"Reciprocal reciprocal", reciprocal},
      {"Exp exp", exp},
      {"Expm1 expm1", expm1},
      {"Exp2", [](X x) { return exp(x * ln2); }},
      {"Log log", log},
      {"Log1p log1p", log1p},
      {"Log2", [](X x) { return log(x) * log2e; }},
      {"Log10", [](X x) { return log(x) * log10e; }},
      {"Erf erf", erf},
      {"Erfc erfc", [](X x) { return elementwise("Erfc", {x}); }},
      {"Sin sin", sin},
      {"Cos cos", cos},
      {"Tan tan", tan},
      {"Arcsin asin", asin},
      {"Arccos acos", acos},
      {"Arctan atan", atan},
      {"Sinh sinh", sinh},
      {"Cosh cosh", cosh},
      {"Tanh tanh", tanh},
      {"Arcsinh asinh", asinh},
      {"Arccosh acosh", acosh},
      {"Arctanh atanh", atanh},
      {"Deg2rad", [](X x) { return x * (pi / 180); }},
      {"Rad2deg", [](X x) { return x * (180 / pi); }},
      {"Isnan is_nan", is_nan},
      {"Isinf is_inf", is_inf},
      {"Isfinite is_finite", is_finite},
      {"Relu relu", relu},
      {"Relu6 relu6", relu6},
      {"Selu selu", selu},
      {"Sigmoid sigmoid", sigmoid},
      {"Softplus softplus", softplus},
      {"Softsign softsign", softsign},
      {"Mish", mish},
      {"HardSilu", hard_swish},
      {"HardSigmoid", [](X x) { return hard_sigmoid(x, 1.0 / 6); }},
      {"LogSigmoid log_sigmoid", [](X x) { return -softplus(-x); }},
      {"HardTanh", [](X x) { return clip(x, -1, 1); }},
      {"TanhShrink", [](X x) { return x - tanh(x); }},
      {"SparseSigmoid", [](X x) { return hard_sigmoid(x, 0.5); }},
      {"SparsePlus", [](X x) { return where(x < 1, square(relu(x + 1)) * 0.25, x); }},
  };
  for (const auto& [names, op] : of_floats) {
    table.add(names, "x", [op = op](const OperationCall& c) { return op(c.floats(0)); });
  }
  const std::pair<std::string_view, UnaryOperation> of_any[] = {
      {"Absolute Abs abs", abs},
      {"Negative negative", negative},
      {"Sign sign", sign},
      {"Square square", square},
      {"StopGradient stop_gradient", stop_gradient},
      {"Copy identity", [](X x) { return x; }},
      {"LogicalNot logical_not", [](X x) { return logical_not(cast(x, DType::boolean)); }},
      {"BitwiseInvert BitwiseNot invert", [](X x) { return x.dtype() == DType::boolean ? logical_not(x) : -1 - x; }},
  };
  for (const auto& [names, op] : of_any) {
    table.add(names, "x", [op = op](const OperationCall& c) { return op(c.tensor(0)); });
  }
}

/// Arithmetic on a vector of lengths goes element by element.
Flows lower_binary_operation(BinaryOperation op, DType least, const OperationCall& c) {
  const std::vector<Operand> in = c.operands({0, 1}, least);
  const Tensor y = op(in[0], in[1]);
  if (y.dtype() != DType::int32 || y.rank() != 1) return y;
  const Flow a = c.flow(c.argument(0));
  const Flow b = c.flow(c.argument(1));
  if (a.values.dtype() == DType::boolean && b.values.dtype() == DType::boolean) return y;
  if ((a.elements.empty() && b.elements.empty()) || !is_known(y.shape()) || y.elements() > kMaxRank) return y;
  const Tensors left = elements_of(a);
  const Tensors right = elements_of(b);
  Flows results;
  for (int i = 0; i < y.shape()[0]; ++i) {
    results.push_back({op(cast(left[i % left.size()], y.dtype()), cast(right[i % right.size()], y.dtype()))});
  }
  return results.empty() ? Flow{y} : stack_flows(results, 0);
}

void add_binary_operations(OperationTable& table) {
  using O = const Operand&;
  using C = const OperationCall&;
  const auto add_all = [&](DType least, std::initializer_list<std::pair<std::string_view, BinaryOperation>> rows) {
    for (const auto& [names, op] : rows)
      table.add(names, kTwoOperands, std::bind_front(lower_binary_operation, op, least));
  };
  add_all(DType::int32, {{"Add add", add},
                         {"Subtract subtract", subtract},
                         {"Multiply multiply scalar_mul", multiply},
                         {"FloorDivide floordiv floor_div", floor_divide},
                         {"Mod floormod mod", mod},
                         {"Power pow", pow},
                         {"Maximum maximum", maximum},
                         {"Minimum minimum", minimum},
                         {"squared_difference", squared_difference},
                         {"Equal equal eq", equal},
                         {"NotEqual not_equal ne", not_equal},
                         {"Less less", less},
                         {"LessEqual less_equal", less_equal},
                         {"Greater greater", greater},
                         {"GreaterEqual greater_equal", greater_equal},
                         {"BitwiseAnd bitwise_and", bitwise_and},
                         {"BitwiseOr bitwise_or", bitwise_or},
                         {"BitwiseXor bitwise_xor", bitwise_xor}});
  add_all(DType::float32, {{"Divide TrueDivide divide truediv realdiv", divide},
                           {"DivideNoNan divide_no_nan", divide_no_nan},
                           {"Logaddexp", [](O a, O b) {
                              return where(a == b, (a + b) * 0.5 + std::numbers::ln2,
                                           maximum(a, b) + softplus(-abs(a - b)));
                            }}});
  table.add("Arctan2 atan2", "x1|y x2|x", std::bind_front(lower_binary_operation, atan2, DType::float32));
  // As in NumPy, a sum of bools is whether either is true.
  for (const char* name : {"Add", "Multiply", "Maximum", "Minimum"}) {
    table.at(name).lower = [lower = table.at(name).lower](C c) -> Flows {
      const auto is_bool = [&](int place) {
        return !c.argument(place).is_number() && c.tensor(place).dtype() == DType::boolean;
      };
      return is_bool(0) && is_bool(1) ? cast(lower(c)[0].values, DType::boolean) : lower(c);
    };
  }
  for (const auto& [names, op] :
       {std::pair{"LogicalAnd logical_and", &logical_and}, std::pair{"LogicalOr logical_or", &logical_or},
        std::pair{"LogicalXor logical_xor", &logical_xor}}) {
    table.add(names, kTwoOperands,
              [op = op](C c) { return op(cast(c.tensor(0), DType::boolean), cast(c.tensor(1), DType::boolean)); });
  }
}

Flows lower_clip_operation(const OperationCall& c) {
  const std::vector<Operand> in = c.operands({0, c.has(1) ? 1 : 0, c.has(2) ? 2 : 0}, DType::int32);
  if (!in[0].is_number() && in[1].is_number() && in[2].is_number() && in[1].number() <= in[2].number()) {
    return clip(in[0].tensor(), in[1].number(), in[2].number());
  }
  const Tensor raised = maximum(in[0], in[1]);
  return c.has(2) ? minimum(raised, in[2]) : raised;
}

/// Keras takes None for all axes at once, and TensorFlow for the last.
Flows lower_softmax_operation(bool is_log, const OperationCall& c) {
  const Tensor x = c.floats(0);
  const Axes axes = c.has(1) || (c.find(1) != nullptr && !c.is_tensorflow) ? c.axes(1) : -1;
  if (axes.list() && axes.list()->size() == 1) return (is_log ? log_softmax : softmax)(x, axes.list()->front());
  const Tensor logarithm = x - logsumexp(x, axes, true);
  return is_log ? logarithm : exp(logarithm);
}

void add_activation_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("ReLU", "x negative_slope max_value threshold",
            [](C c) { return keras_relu(c.floats(0), c.number(1, 0), c.number(3, 0), c.number(2, INFINITY)); });
  table.add("LeakyRelu leaky_relu", "x negative_slope|alpha",
            [](C c) { return leaky_relu(c.floats(0), c.number(1, 0.2)); });
  table.add("Elu elu", "x alpha", [](C c) { return keras_elu(c.floats(0), c.number(1, 1)); });
  table.add("Celu", "x alpha", [](C c) {
    const Tensor x = c.floats(0);
    return relu(x) + expm1(minimum(x, 0) / c.number(1, 1)) * c.number(1, 1);
  });
  table.add("Gelu gelu", "x approximate", [](C c) { return gelu(c.floats(0), c.flag(1, !c.is_tensorflow)); });
  table.add("Silu silu swish", "x beta", [](C c) {
    const Tensor x = c.floats(0);
    return c.number(1, 1) == 1 ? swish(x) : x * sigmoid(x * c.number(1));
  });
  table.add("Glu", "x axis", [](C c) {
    const Tensors halves = split(c.floats(0), 2, c.integer(1, -1));
    return halves[0] * sigmoid(halves[1]);
  });
  table.add("HardShrink", "x threshold",
            [](C c) { return where(abs(c.floats(0)) > c.number(1, 0.5), c.floats(0), 0); });
  table.add("SoftShrink", "x threshold",
            [](C c) { return c.floats(0) - clip(c.floats(0), -c.number(1, 0.5), c.number(1, 0.5)); });
  table.add("Squareplus", "x b", [](C c) { return (c.floats(0) + sqrt(square(c.floats(0)) + c.number(1, 4))) * 0.5; });
  table.add("Threshold", "x threshold default_value",
            [](C c) { return where(c.floats(0) > c.number(1), c.floats(0), c.number(2)); });
  table.add("Softmax softmax", "x axis", std::bind_front(lower_softmax_operation, false));
  table.add("LogSoftmax log_softmax", "x axis", std::bind_front(lower_softmax_operation, true));
}

}  // namespace

void add_elementwise_operations(OperationTable& table) {
  using C = const OperationCall&;
  add_unary_operations(table);
  add_binary_operations(table);
  add_activation_operations(table);
  table.add("Where where", "condition x1|x x2|y", [](C c) {
    if (!c.has(1) && !c.has(2)) throw unimplemented("where has only a condition, expected two operands too");
    const std::vector<Operand> sides = c.operands({1, 2});
    return where(cast(c.tensor(0), DType::boolean), sides[0], sides[1]);
  });
  table.add("Clip clip_by_value", "x x_min|clip_value_min x_max|clip_value_max", lower_clip_operation);
  table.add("Cast ConvertToTensor Array cast convert_to_tensor", "x dtype", [](C c) {
    Flow x = c.flow(c.argument(0));
    const std::string dtype = c.text(1, "");
    const bool stays = dtype.empty() || (x.values.dtype() == DType::int32 && (dtype == "int32" || dtype == "int64"));
    return stays ? x : Flow{cast_by_name(x.values, dtype)};
  });
  table.add("Round round rint", "x decimals", [](C c) {
    const double scale = std::pow(10, c.integer(1, 0));
    const Tensor x = c.floats(0);
    return cast(scale == 1 ? round(x) : round(x * scale) / scale, c.tensor(0).dtype());
  });
  table.add("NanToNum", "x nan posinf neginf", [](C c) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    const Tensor x = c.floats(0);
    const Tensor bound = where(x > 0, c.number(2, kLargest), c.number(3, -kLargest));
    return where(is_nan(x), c.number(1, 0), where(is_inf(x), bound, x));
  });
  table.add("Isclose", "x1 x2 rtol atol", [](C c) {
    const Tensor a = c.floats(0);
    const Tensor b = c.floats(1);
    return logical_or(a == b, logical_and(is_finite(b), abs(a - b) <= abs(b) * c.number(2, 1e-5) + c.number(3, 1e-8)));
  });
  table.add("add_n", "inputs", [](C c) { return add_n(promoted(c.list(0))); });
  table.add("bias_add", "value bias data_format", [](C c) {
    const Tensors in = promoted({{c.tensor(0)}, {c.tensor(1)}});
    Tensor bias = in[1];
    while (c.data_format(2) == DataFormat::channels_first && bias.rank() < in[0].rank() - 1)
      bias = expand_dims(bias, -1);
    return in[0] + bias;
  });
}

}  // namespace fragflow
