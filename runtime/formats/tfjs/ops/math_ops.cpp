#include <algorithm>

#include "fragflow/complex.h"
#include "fragflow/fft.h"
#include "fragflow/indexing.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/common/unary_ops.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/views.h"

// Elementwise maths, reductions, transforms and random numbers.

namespace fragflow {
namespace {

template <typename Signature>
struct GraphFunction {
  std::string_view name;
  Signature* function;
};

constexpr GraphFunction<Tensor(const Tensor&)> kUnaryGraphOps[] = {
    {"Abs", abs},
    {"ComplexAbs", abs},
    {"Conj", conj},
    {"Elu", elu},
    {"Erfc", [](const Tensor& x) { return elementwise("Erfc", {x}); }},
    {"Expm1", expm1},
    {"FFT", fft},
    {"IFFT", ifft},
    {"Imag", imag},
    {"Inv", reciprocal},
    {"IsFinite", is_finite},
    {"IsInf", is_inf},
    {"IsNan", is_nan},
    {"L2Loss", [](const Tensor& x) { return sum(square(x)) * 0.5; }},
    {"Log1p", log1p},
    {"LogicalNot", logical_not},
    {"Neg", negative},
    {"OnesLike", ones_like},
    {"Real", real},
    {"Relu6", relu6},
    {"Rint", round},
    {"Rsqrt", rsqrt},
    {"Selu", selu},
    {"Sign", sign},
    {"Square", square},
    {"StopGradient", stop_gradient},
    {"ZerosLike", zeros_like},
};

constexpr GraphFunction<Tensor(const Operand&, const Operand&)> kBinaryGraphOps[] = {
    {"Add", add},
    {"AddV2", add},
    {"Atan2", atan2},
    {"BitwiseAnd", bitwise_and},
    {"BitwiseOr", bitwise_or},
    {"BitwiseXor", bitwise_xor},
    {"DivNoNan", divide_no_nan},
    {"Equal", equal},
    {"Greater", greater},
    {"GreaterEqual", greater_equal},
    {"Less", less},
    {"LessEqual", less_equal},
    {"LogicalAnd", logical_and},
    {"LogicalOr", logical_or},
    {"Maximum", maximum},
    {"Minimum", minimum},
    {"Mul", multiply},
    {"NotEqual", not_equal},
    {"Pow", pow},
    {"RealDiv", divide},
    {"SquaredDifference", squared_difference},
    {"Sub", subtract},
};

Tensor euclidean_norm(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Tensor total = sum(square(x.dtype() == DType::complex64 ? abs(x) : x), axes, keep_dims);
  return cast(sqrt(cast(total, DType::float32)), x.dtype());
}

constexpr GraphFunction<Tensor(const Tensor&, const Axes&, bool)> kGraphReductions[] = {
    {"All", all},
    {"Any", any},
    {"EuclideanNorm", euclidean_norm},
    {"Max", max},
    {"Mean", mean_in_dtype},
    {"Min", min},
    {"Prod", prod},
    {"Sum", sum},
};

/// A condition of rank 1 picks along the first axis.
Tensor select_rows(const OpInputs& in) {
  std::vector<int> dims = in[0].shape().dims();
  if (dims.size() == 1 && in[1].rank() > 1) dims.resize(in[1].rank(), 1);
  return where(reshape(in[0], dims), in[1], in[2]);
}

/// Rounds to the levels of a quantised type, whose range is first moved to hold an exact zero. The gradient is that of
/// clipping to the range.
Op fake_quantization(const Attrs& attrs) {
  const int bits = attrs.get("num_bits", 8);
  if (bits < 2 || bits > 16) throw invalid_argument("num_bits is {}, expected 2 to 16", bits);
  return [least = attrs.get("narrow_range", false) ? 1 : 0, most = (1 << bits) - 1, min = attrs.get("min", -6.0F),
          max = attrs.get("max", 6.0F)](OpInputs& in) {
    const Tensor x = widen(in[0]);
    const Tensor low = in.size() == 3 ? widen(in[1]) : in.constant(HostTensor::scalar(min));
    const Tensor high = in.size() == 3 ? widen(in[2]) : in.constant(HostTensor::scalar(max));
    const Tensor is_unset = logical_and(low == 0, high == 0);
    const Tensor step = where(is_unset, 1, (high - low) / (most - least));
    const Tensor zero = floor(minimum(maximum(least - low / step, least), most) + 0.5);
    const Tensor start = (least - zero) * step;
    const Tensor end = (most - zero) * step;
    const Tensor above = minimum(maximum(x, start), end) - start;
    // Which way a tie goes depends on this: TensorFlow divides only in the form that has scalar inputs.
    const Tensor steps = in.size() == 3 && low.rank() == 0 ? above / step : above * ((most - least) / (high - low));
    const Tensor y = where(is_unset, 0, floor(steps - (zero - least) + 0.5) * step);
    return straight_through(y, where(is_unset, x, where(x < start, low, where(x > end, high, x))));
  };
}

Op bucketize_op(const Attrs& attrs) {
  const auto bounds = attrs.get("boundaries", std::vector<float>{});
  if (!std::ranges::is_sorted(bounds)) throw invalid_argument("boundaries is not in ascending order");
  return [bounds](OpInputs& in) {
    const Tensor sorted = in.constant({DType::float32, {1, static_cast<int>(bounds.size())}, bounds});
    const Tensor row = reshape(cast(in[0], DType::float32), {1, static_cast<int>(in[0].elements())});
    return reshape(search_sorted(sorted, row, Side::right), in[0].shape());
  };
}

void add_elementwise_graph_ops(OpTable& table) {
  for (const auto& row : kSharedUnaryOps) table.add(row.name, 1, [&row](OpInputs& in) { return row.function(in[0]); });
  for (const auto& row : kUnaryGraphOps) table.add(row.name, 1, [&row](OpInputs& in) { return row.function(in[0]); });
  for (const auto& row : kBinaryGraphOps) {
    table.add(row.name, 2, [&row](OpInputs& in) { return row.function(in[0], in[1]); });
  }
  table.add("Prelu", 2, [](OpInputs& in) { return prelu(in[0], in[1]); });
  table.add("SelectV2", 3, [](OpInputs& in) { return where(in[0], in[1], in[2]); });
  table.add("Select", 3, select_rows);
  table.add("Complex", 2, [](OpInputs& in) { return complex(in[0], in[1]); });
  table.add("Div", 2, [](OpInputs& in) {
    return in[0].dtype() == DType::int32 ? truncated_quotient(in[0], in[1]) : in[0] / in[1];
  });
  table.add("FloorDiv", 2, [](OpInputs& in) { return floor_divide(in[0], checked_divisor(in[1])); });
  table.add("FloorMod", 2, [](OpInputs& in) { return mod(in[0], checked_divisor(in[1])); });
  table.add("TruncateDiv", 2, [](OpInputs& in) { return truncated_quotient(in[0], in[1]); });
  table.add("Mod", 2, [](OpInputs& in) { return truncated_remainder(in[0], in[1]); });
  table.alias("Mod", {"TruncateMod"});
  table.add("Xdivy", 2, [](OpInputs& in) { return where(in[0] == 0, 0, in[0] / in[1]); });
  table.add("Xlogy", 2, [](OpInputs& in) { return where(in[0] == 0, 0, in[0] * log(in[1])); });
  table.add("Xlog1py", 2, [](OpInputs& in) { return where(in[0] == 0, 0, in[0] * log1p(in[1])); });
  table.add("MulNoNan", 2, [](OpInputs& in) { return where(in[1] == 0, 0, in[0] * in[1]); });
  table.add("EluGrad", 2, [](OpInputs& in) { return where(in[1] < 0, in[0] * (in[1] + 1), in[0]); });
  table.add("ReluGrad", 2, [](OpInputs& in) { return where(in[1] > 0, in[0], 0); });
  table.add("Relu6Grad", 2, [](OpInputs& in) { return where(logical_and(in[1] > 0, in[1] < 6), in[0], 0); });
  table.add_with_attrs("LeakyReluGrad", 2, [](const Attrs& attrs) -> Op {
    return [alpha = attrs.get("alpha", 0.2F)](OpInputs& in) { return where(in[1] > 0, in[0], in[0] * alpha); };
  });
  // These two take the function's result first.
  table.add("SigmoidGrad", 2, [](OpInputs& in) { return in[1] * in[0] * (1 - in[0]); });
  table.add("TanhGrad", 2, [](OpInputs& in) { return in[1] * (1 - square(in[0])); });
  table.add_with_attrs("FakeQuantWithMinMaxArgs", 1, fake_quantization);
  table.add_with_attrs("FakeQuantWithMinMaxVars", 3, fake_quantization);
  table.alias("FakeQuantWithMinMaxVars", {"FakeQuantWithMinMaxVarsPerChannel"});
  table.add_with_attrs("Bucketize", 1, bucketize_op);
  // One by one, so that the sums can be fused.
  table.add("AddN", {1, Arity::kMany}, [](OpInputs& in) {
    Tensor total = in[0];
    for (int i = 1; i < in.size(); ++i) total = total + in[i];
    return total;
  });
  table.add("ClipByValue", 3, [](OpInputs& in) { return maximum(minimum(in[0], in[2]), in[1]); });
  table.add_with_attrs("LeakyRelu", 1, [](const Attrs& attrs) -> Op {
    return [alpha = attrs.get("alpha", 0.2F)](OpInputs& in) { return leaky_relu(in[0], alpha); };
  });
}

void add_reduction_graph_ops(OpTable& table) {
  for (const auto& row : kGraphReductions) {
    table.add_with_attrs(row.name, 2, [&row](const Attrs& attrs) -> Op {
      return
          [&row, keep = attrs.get("keep_dims", false)](OpInputs& in) { return row.function(in[0], in.ints(1), keep); };
    });
  }
  for (const auto& [name, scan] : {std::pair{"Cumsum", &cumsum}, std::pair{"Cumprod", &cumprod}}) {
    table.add_with_attrs(name, 2, [scan = scan](const Attrs& attrs) -> Op {
      const ScanOptions options{.exclusive = attrs.get("exclusive", false), .reverse = attrs.get("reverse", false)};
      return [=](OpInputs& in) { return scan(in[0], in.integer(1), options); };
    });
  }
  table.add("ArgMax", 2, [](OpInputs& in) { return argmax(in[0], in.integer(1)); });
  table.add("ArgMin", 2, [](OpInputs& in) { return argmin(in[0], in.integer(1)); });
  table.add("Softmax", 1, [](OpInputs& in) { return softmax(in[0]); });
  table.add("LogSoftmax", 1, [](OpInputs& in) { return log_softmax(in[0]); });
  table.add("RFFT", 2, [](OpInputs& in) { return rfft(in[0], in.integer(1)); });
  table.add("IRFFT", 2, [](OpInputs& in) { return irfft(in[0], in.integer(1)); });
}

/// They draw from the backend's own sequence, so each run gives new numbers, as in TensorFlow.
void add_random_graph_ops(OpTable& table) {
  table.add("RandomUniform", 1, [](OpInputs& in) { return in.backend.random_uniform(in.ints(0)); });
  table.add("RandomUniformInt", 3, [](OpInputs& in) {
    return in.backend.random_uniform(in.ints(0), {.low = in.number(1), .high = in.number(2), .dtype = DType::int32});
  });
  table.add("RandomStandardNormal", 1, [](OpInputs& in) { return in.backend.random_normal(in.ints(0)); });
  table.add("TruncatedNormal", 1, [](OpInputs& in) { return in.backend.truncated_normal(in.ints(0)); });
  table.add("Multinomial", 2, [](OpInputs& in) { return multinomial(in[0], in.integer(1)); });
}

}  // namespace

void add_math_ops(OpTable& table) {
  add_elementwise_graph_ops(table);
  add_reduction_graph_ops(table);
  add_random_graph_ops(table);
}

}  // namespace fragflow
