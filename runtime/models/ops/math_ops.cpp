#include <cmath>

#include "fragflow/complex.h"
#include "fragflow/fft.h"
#include "fragflow/indexing.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/models/ops/op_table.h"
#include "runtime/ops/elementwise_table.h"

// Elementwise maths, reductions, transforms and random numbers.

namespace fragflow {
namespace {

/// An op under TensorFlow's name, and under its kernel's where that differs.
template <typename Signature>
struct GraphFunction {
  std::string_view name;
  Signature* function;
  std::string_view kernel{};
};

constexpr GraphFunction<Tensor(const Tensor&)> kUnaryGraphOps[] = {
    {"Abs", abs},
    {"Acos", acos},
    {"Acosh", acosh},
    {"Asin", asin},
    {"Asinh", asinh},
    {"Atan", atan},
    {"Atanh", atanh},
    {"Ceil", ceil},
    {"ComplexAbs", abs},
    {"Conj", conj},
    {"Cos", cos},
    {"Cosh", cosh},
    {"Elu", elu},
    {"Erf", erf},
    {"Erfc", [](const Tensor& x) { return elementwise("Erfc", {x}); }},
    {"Exp", exp},
    {"Expm1", expm1},
    {"FFT", fft},
    {"Floor", floor},
    {"IFFT", ifft},
    {"Imag", imag},
    {"Inv", reciprocal, "Reciprocal"},
    {"IsFinite", is_finite},
    {"IsInf", is_inf},
    {"IsNan", is_nan},
    {"Log", log},
    {"Log1p", log1p},
    {"LogicalNot", logical_not},
    {"Mish", mish},
    {"Neg", negative},
    {"OnesLike", ones_like},
    {"Real", real},
    {"Reciprocal", reciprocal},
    {"Relu", relu},
    {"Relu6", relu6},
    {"Rint", round, "Round"},
    {"Round", round},
    {"Rsqrt", rsqrt},
    {"Selu", selu},
    {"Sigmoid", sigmoid},
    {"Sign", sign},
    {"Sin", sin},
    {"Sinh", sinh},
    {"Softplus", softplus},
    {"Softsign", softsign},
    {"Sqrt", sqrt},
    {"Square", square},
    {"StopGradient", stop_gradient},
    {"Tan", tan},
    {"Tanh", tanh},
    {"ZerosLike", zeros_like},
};

constexpr GraphFunction<Tensor(const Operand&, const Operand&)> kBinaryGraphOps[] = {
    {"Add", add},
    {"AddV2", add, "Add"},
    {"Atan2", atan2},
    {"BitwiseAnd", bitwise_and},
    {"BitwiseOr", bitwise_or},
    {"BitwiseXor", bitwise_xor},
    {"DivNoNan", divide_no_nan},
    {"Equal", equal},
    {"FloorDiv", floor_divide},
    {"FloorMod", mod, "Mod"},
    {"Greater", greater},
    {"GreaterEqual", greater_equal},
    {"Less", less},
    {"LessEqual", less_equal},
    {"LogicalAnd", logical_and},
    {"LogicalOr", logical_or},
    {"Maximum", maximum},
    {"Minimum", minimum},
    {"Mul", multiply, "Multiply"},
    {"NotEqual", not_equal},
    {"Pow", pow},
    {"RealDiv", divide},
    {"SquaredDifference", squared_difference},
    {"Sub", subtract},
};

/// TensorFlow's mean of integers is an integer.
Tensor mean_in_dtype(const Tensor& x, const Axes& axes, bool keep_dims) {
  return cast(mean(x, axes, keep_dims), x.dtype());
}

constexpr GraphFunction<Tensor(const Tensor&, const Axes&, bool)> kGraphReductions[] = {
    {"All", all}, {"Any", any}, {"Max", max}, {"Mean", mean_in_dtype}, {"Min", min}, {"Prod", prod}, {"Sum", sum},
};

Tensor truncated_quotient(const Tensor& a, const Tensor& b) { return floor_divide(abs(a), abs(b)) * sign(a) * sign(b); }

/// A condition of rank 1 picks along the first axis.
Tensor select_rows(const Inputs& in) {
  std::vector<int> dims = in[0].shape().dims();
  if (dims.size() == 1 && in[1].rank() > 1) dims.resize(in[1].rank(), 1);
  return where(reshape(in[0], dims), in[1], in[2]);
}

/// Rounds to the levels of a quantised type, whose range is first moved to hold an exact zero.
Op fake_quantization(const Attrs& attrs) {
  const float least = attrs.get("narrow_range", false) ? 1 : 0;
  const float most = std::exp2(static_cast<float>(attrs.get("num_bits", 8))) - 1;
  const float low = attrs.get("min", -6.0F);
  const float high = attrs.get("max", 6.0F);
  return [=](Inputs& in) {
    const auto from = static_cast<float>(in.size() == 3 ? in.number(1) : low);
    const auto to = static_cast<float>(in.size() == 3 ? in.number(2) : high);
    if (from == 0 && to == 0) return zeros_like(in[0]);
    const float step = (to - from) / (most - least);
    const float zero = std::round(std::fmin(std::fmax(least - from / step, least), most));
    const float start = (least - zero) * step;
    return floor((clip(in[0], start, (most - zero) * step) - start) * (1 / step) + 0.5) * step + start;
  };
}

void add_elementwise_graph_ops(OpTable& table) {
  for (const auto& row : kUnaryGraphOps) {
    table.add(row.name, 1, [&row](Inputs& in) { return row.function(in[0]); }).kernel =
        row.kernel.empty() ? row.name : row.kernel;
  }
  for (const auto& row : kBinaryGraphOps) {
    table.add(row.name, 2, [&row](Inputs& in) { return row.function(in.operand(0, 1), in.operand(1, 0)); }).kernel =
        row.kernel.empty() ? row.name : row.kernel;
  }
  table.add("Prelu", 2, [](Inputs& in) { return prelu(in[0], in[1]); }).kernel = "Prelu";
  table
      .add_with_attrs("Cast", 1,
                      [](const Attrs& attrs) -> Op {
                        return [dtype = attrs.get<DType>("DstT")](Inputs& in) { return cast(in[0], dtype); };
                      })
      .kernel = "Cast";
  table.add("SelectV2", 3, [](Inputs& in) { return where(in[0], in.operand(1, 2), in.operand(2, 1)); });
  table.add("Select", 3, select_rows);
  table.add("Complex", 2, [](Inputs& in) { return complex(in[0], in[1]); });
  table.add("Div", 2, [](Inputs& in) {
    return in[0].dtype() == DType::int32 ? truncated_quotient(in[0], in[1]) : in[0] / in[1];
  });
  table.add("TruncateDiv", 2, [](Inputs& in) { return truncated_quotient(in[0], in[1]); });
  table.add("Mod", 2, [](Inputs& in) { return mod(abs(in[0]), abs(in[1])) * sign(in[0]); });
  table.alias("Mod", {"TruncateMod"});
  table.add("MulNoNan", 2, [](Inputs& in) { return where(in[1] == 0, 0, in[0] * in[1]); });
  table.add("EluGrad", 2, [](Inputs& in) { return where(in[1] < 0, in[0] * (in[1] + 1), in[0]); });
  table.add("ReluGrad", 2, [](Inputs& in) { return where(in[1] > 0, in[0], 0); });
  table.add("Relu6Grad", 2, [](Inputs& in) { return where(logical_and(in[1] > 0, in[1] < 6), in[0], 0); });
  table.add_with_attrs("LeakyReluGrad", 2, [](const Attrs& attrs) -> Op {
    return [alpha = attrs.get("alpha", 0.2F)](Inputs& in) { return where(in[1] > 0, in[0], in[0] * alpha); };
  });
  // These two take the function's result first.
  table.add("SigmoidGrad", 2, [](Inputs& in) { return in[1] * in[0] * (1 - in[0]); });
  table.add("TanhGrad", 2, [](Inputs& in) { return in[1] * (1 - square(in[0])); });
  table.add_with_attrs("FakeQuantWithMinMaxArgs", 1, fake_quantization);
  table.add_with_attrs("FakeQuantWithMinMaxVars", 3, fake_quantization);

  using Slots = const std::vector<int>&;
  table.add_compound("AddN", {1, GraphOp::kMany}, [](Expansion& out, Slots in, const Attrs&) {
    int total = in[0];
    for (std::size_t i = 1; i < in.size(); ++i) total = out.emit("Add", {total, in[i]});
    return total;
  });
  table.add_compound("ClipByValue", 3, [](Expansion& out, Slots in, const Attrs&) {
    return out.emit("Maximum", {out.emit("Minimum", {in[0], in[2]}), in[1]});
  });
  table.add_compound("LeakyRelu", 1, [](Expansion& out, Slots in, const Attrs& attrs) {
    return out.emit("Prelu", {in[0], out.constant(HostTensor::scalar(attrs.get("alpha", 0.2F)))});
  });
}

void add_reduction_graph_ops(OpTable& table) {
  for (const auto& row : kGraphReductions) {
    table.add_with_attrs(row.name, 2, [&row](const Attrs& attrs) -> Op {
      return [&row, keep = attrs.get("keep_dims", false)](Inputs& in) { return row.function(in[0], in.ints(1), keep); };
    });
  }
  for (const auto& [name, scan] : {std::pair{"Cumsum", &cumsum}, std::pair{"Cumprod", &cumprod}}) {
    table.add_with_attrs(name, 2, [scan = scan](const Attrs& attrs) -> Op {
      const ScanOptions options{.exclusive = attrs.get("exclusive", false), .reverse = attrs.get("reverse", false)};
      return [=](Inputs& in) { return scan(in[0], in.integer(1), options); };
    });
  }
  table.add("ArgMax", 2, [](Inputs& in) { return argmax(in[0], in.integer(1)); });
  table.add("ArgMin", 2, [](Inputs& in) { return argmin(in[0], in.integer(1)); });
  table.add("Softmax", 1, [](Inputs& in) { return softmax(in[0]); });
  table.add("LogSoftmax", 1, [](Inputs& in) { return log_softmax(in[0]); });
  table.add("RFFT", 2, [](Inputs& in) { return rfft(in[0], in.integer(1)); });
  table.add("IRFFT", 2, [](Inputs& in) { return irfft(in[0], in.integer(1)); });
}

/// They draw from the backend's own sequence, so each run gives new numbers, as in TensorFlow.
void add_random_graph_ops(OpTable& table) {
  const auto add_random = [&](std::string_view name, int inputs, const Op& op) {
    table.add(name, inputs, op).source = GraphOp::Source::other;
  };
  add_random("RandomUniform", 1, [](Inputs& in) { return in.backend.random_uniform(in.ints(0)); });
  add_random("RandomUniformInt", 3, [](Inputs& in) {
    return in.backend.random_uniform(in.ints(0), {.low = in.number(1), .high = in.number(2), .dtype = DType::int32});
  });
  add_random("RandomStandardNormal", 1, [](Inputs& in) { return in.backend.random_normal(in.ints(0)); });
  add_random("TruncatedNormal", 1, [](Inputs& in) { return in.backend.truncated_normal(in.ints(0)); });
  add_random("Multinomial", 2, [](Inputs& in) { return multinomial(in[0], in.integer(1)); });
}

}  // namespace

void add_math_ops(OpTable& table) {
  add_elementwise_graph_ops(table);
  add_reduction_graph_ops(table);
  add_random_graph_ops(table);
}

}  // namespace fragflow
