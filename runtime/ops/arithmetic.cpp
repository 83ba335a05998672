#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "fragflow/complex.h"
#include "runtime/ops/elementwise_table.h"

namespace fragflow {
namespace {

constexpr DTypes kArithmetic{DType::float32, DType::int32, DType::complex64};

/// The gradient through a complex function takes the conjugate of its derivative.
Operand conjugate(const Operand& z) { return z.is_number() ? z : conj(z.tensor()); }

std::vector<ElementwiseOp> make_arithmetic_ops() {
  using G = const ElementwiseOp::Saved&;
  constexpr DType kToBool = DType::boolean;
  constexpr DType kToFloat = DType::float32;
  const std::vector<std::string_view> x{"x"};
  const std::vector<std::string_view> ab{"a?", "b?"};
  const ElementwiseOp::Partial pass{"", [](G g) { return g.dy; }};
  const ElementwiseOp::Partial negate{"", [](G g) { return -g.dy; }};
  // clang-format off
  return {
      {"Add", ab, {{kArithmetic, "a + b"}}, {pass, pass}},
      {"Sub", ab, {{kArithmetic, "a - b"}}, {pass, negate}},
      {"Multiply", ab, {{kNumeric, "a * b"}, {kComplex, "complex_product(a, b)"}},
       {{"b", [](G g) { return g.dy * conjugate(g.b); }}, {"a", [](G g) { return g.dy * conjugate(g.a); }}}},
      {"RealDiv", ab, {{kNumeric, "guarded_divide(float(a), float(b))", kToFloat}, {kComplex, "complex_ratio(a, b)"}},
       {{"b", [](G g) { return g.dy / conjugate(g.b); }}, {"by", [](G g) { return g.dy * conj(-g.y / g.b); }}}},
      {"DivNoNan", ab, {{kFloat, "b == 0.0 && !is_nan(b) ? 0.0 : guarded_divide(a, b)"}},
       {{"b", [](G g) { return divide_no_nan(g.dy, g.b); }},
        {"by", [](G g) { return g.dy * divide_no_nan(-g.y, g.b); }}}},
      {"FloorDiv", ab, {{kNumeric, "guarded_floor_divide(a, b)"}}},
      {"Mod", ab, {{kNumeric, "guarded_mod(a, b)"}},
       {pass, {"ab", [](G g) { return -g.dy * floor_divide(g.a, g.b); }}}},
      widening({"Pow", ab, {{kNumeric, "guarded_pow(a, b)"}},
       {{"ab", [](G g) {
           if (g.b.is_number()) return g.b.number() == 0 ? Tensor{} : g.dy * g.b * pow(g.a, g.b.number() - 1);
           return g.dy * g.b * pow(g.a, g.b - 1); }},
        // As in TensorFlow, a base that is not positive gives its exponent no gradient.
        {"ay", [](G g) {
           if (g.a.is_number()) return g.a.number() > 0 ? g.dy * g.y * std::log(g.a.number()) : Tensor{};
           return g.dy * g.y * log(where(g.a > 0, g.a, 1)); }}}}),
      widening({"SquaredDifference", ab, {{kNumeric, "(a - b) * (a - b)"}},
       {{"ab", [](G g) { return g.dy * 2 * (g.a - g.b); }}, {"ab", [](G g) { return g.dy * 2 * (g.b - g.a); }}}}),
      {"Maximum", ab, {{kReal, "guarded_max(a, b)"}},
       {{"ab", [](G g) { return where(g.a >= g.b, g.dy, 0); }},
        {"ab", [](G g) { return where(g.a >= g.b, 0, g.dy); }}}},
      {"Minimum", ab, {{kReal, "guarded_min(a, b)"}},
       {{"ab", [](G g) { return where(g.a <= g.b, g.dy, 0); }},
        {"ab", [](G g) { return where(g.a <= g.b, 0, g.dy); }}}},
      {"ClipByValue", x, {{kNumeric, "guarded_max(guarded_min(x, clipValueMax), clipValueMin)"}},
       {{"xbc", [](G g) { return where(logical_or(g.x < g.b, g.x > g.c), 0, g.dy); }}},
       {{"clipValueMin"}, {"clipValueMax"}}},
      {"SelectV2", {"condition", "t?", "e?"}, {{kAnyDType, "condition != 0 ? t : e"}},
       {{}, {"x", [](G g) { return where(g.x, g.dy, 0); }}, {"x", [](G g) { return where(g.x, 0, g.dy); }}}},
      {"_StraightThrough", {"forward", "backward"}, {{kFloat, "forward"}}, {{}, pass}},

      {"Neg", x, {{kArithmetic, "-x"}}, {negate}},
      {"Abs", x, {{kNumeric, "abs(x)"}}, {{"x", [](G g) { return g.dy * sign(g.x); }}}},
      {"Sign", x, {{kFloat, "keep_nan(x, sign(x))"}, {kInt, "sign(x)"}}},
      {"Floor", x, {{kFloat, "floor(x)"}, {kInt, "x"}}},
      {"Ceil", x, {{kFloat, "ceil(x)"}, {kInt, "x"}}},
      {"Round", x, {{kFloat, "roundEven(x)"}, {kInt, "x"}}},
      widening({"Square", x, {{kNumeric, "x * x"}}, {{"x", [](G g) { return g.dy * 2 * g.x; }}}}),
      {"Sqrt", x, {{kFloat, "guarded_sqrt(x)"}}, {{"y", [](G g) { return g.dy * 0.5 / g.y; }}}},
      {"Rsqrt", x, {{kFloat, "guarded_rsqrt(x)"}}, {{"y", [](G g) { return g.dy * -0.5 * pow(g.y, 3); }}}},
      widening({"Reciprocal", x, {{kFloat, "guarded_divide(1.0, x)"}}, {{"y", [](G g) { return -g.dy * square(g.y); }}}}),
      widening({"Exp", x, {{kFloat, "guarded_exp(x)"}}, {{"y", [](G g) { return g.dy * g.y; }}}}),
      widening({"Expm1", x, {{kFloat, "guarded_expm1(x)"}}, {{"x", [](G g) { return g.dy * exp(g.x); }}}}),
      {"Log", x, {{kFloat, "guarded_log(x)"}}, {{"x", [](G g) { return g.dy / g.x; }}}},
      {"Log1p", x, {{kFloat, "guarded_log1p(x)"}}, {{"x", [](G g) { return g.dy / (1 + g.x); }}}},
      {"Erf", x, {{kFloat, "guarded_erf(x)"}},
       {{"x", [](G g) { return g.dy * (2 * std::numbers::inv_sqrtpi) * exp(-square(g.x)); }}}},
      {"Erfc", x, {{kFloat, "guarded_erfc(x)"}},
       {{"x", [](G g) { return g.dy * (-2 * std::numbers::inv_sqrtpi) * exp(-square(g.x)); }}}},

      {"Sin", x, {{kFloat, "cos_and_sin(x).y"}}, {{"x", [](G g) { return g.dy * cos(g.x); }}}},
      {"Cos", x, {{kFloat, "cos_and_sin(x).x"}}, {{"x", [](G g) { return -g.dy * sin(g.x); }}}},
      {"Tan", x, {{kFloat, "guarded_tan(x)"}}, {{"y", [](G g) { return g.dy * (1 + square(g.y)); }}}},
      {"Asin", x, {{kFloat, "guarded_atan2(x, guarded_sqrt((1.0 - x) * (1.0 + x)))"}},
       {{"x", [](G g) { return g.dy * rsqrt((1 - g.x) * (1 + g.x)); }}}},
      {"Acos", x, {{kFloat, "guarded_atan2(guarded_sqrt((1.0 - x) * (1.0 + x)), x)"}},
       {{"x", [](G g) { return -g.dy * rsqrt((1 - g.x) * (1 + g.x)); }}}},
      {"Atan", x, {{kFloat, "guarded_atan2(x, 1.0)"}}, {{"x", [](G g) { return g.dy / (1 + square(g.x)); }}}},
      {"Atan2", ab, {{kFloat, "guarded_atan2(a, b)"}},
       {{"ab", [](G g) { return g.dy * g.b / elementwise("_SquaredNorm", {g.a, g.b}); }},
        {"ab", [](G g) { return -g.dy * g.a / elementwise("_SquaredNorm", {g.a, g.b}); }}}},
      widening({"_SquaredNorm", ab, {{kFloat, "a * a + b * b"}},
       {{"a", [](G g) { return g.dy * 2 * g.a; }}, {"b", [](G g) { return g.dy * 2 * g.b; }}}}),
      widening({"Sinh", x, {{kFloat, "guarded_sinh(x)"}}, {{"x", [](G g) { return g.dy * cosh(g.x); }}}}),
      widening({"Cosh", x, {{kFloat, "guarded_cosh(x)"}}, {{"x", [](G g) { return g.dy * sinh(g.x); }}}}),
      {"Asinh", x, {{kFloat, "guarded_asinh(x)"}}, {{"y", [](G g) { return g.dy / cosh(g.y); }}}},
      {"Acosh", x, {{kFloat, "guarded_acosh(x)"}}, {{"y", [](G g) { return g.dy / sinh(g.y); }}}},
      {"Atanh", x, {{kFloat, "guarded_atanh(x)"}}, {{"x", [](G g) { return g.dy / ((1 - g.x) * (1 + g.x)); }}}},

      {"Equal", ab, {{kAnyDType, "are_ordered(a, b) && a == b", kToBool}}},
      {"NotEqual", ab, {{kAnyDType, "!are_ordered(a, b) || a != b", kToBool}}},
      {"Less", ab, {{kReal, "are_ordered(a, b) && a < b", kToBool}}},
      {"LessEqual", ab, {{kReal, "are_ordered(a, b) && a <= b", kToBool}}},
      {"Greater", ab, {{kReal, "are_ordered(a, b) && a > b", kToBool}}},
      {"GreaterEqual", ab, {{kReal, "are_ordered(a, b) && a >= b", kToBool}}},
      {"IsNan", x, {{kNumeric, "is_nan(float(x))", kToBool}}},
      {"IsInf", x, {{kNumeric, "is_inf(float(x))", kToBool}}},
      {"IsFinite", x, {{kNumeric, "!is_nan(float(x)) && !is_inf(float(x))", kToBool}}},
      {"LogicalNot", x, {{kBool, "x ^ 1"}}},
      {"LogicalAnd", ab, {{kBool, "a & b"}}},
      {"LogicalOr", ab, {{kBool, "a | b"}}},
      {"LogicalXor", ab, {{kBool, "a ^ b"}}},
      {"BitwiseAnd", ab, {{kInt, "a & b"}}},
      {"BitwiseOr", ab, {{kInt, "a | b"}}},
      {"BitwiseXor", ab, {{kInt, "a ^ b"}}},
      widening({"_BitCast", x, {{kFloat, "floatBitsToInt(x)", DType::int32}, {kInt, "intBitsToFloat(x)", DType::float32}}}),

      {"Complex", {"real?", "imag?"}, {{kFloat, "vec2(real, imag)", DType::complex64}},
       {{"", [](G g) { return real(g.dy); }}, {"", [](G g) { return imag(g.dy); }}}},
      {"Real", {"input"}, {{kComplex, "input.x", kToFloat}},
       {{"", [](G g) { return elementwise("Complex", {g.dy, 0}); }}}},
      {"Imag", {"input"}, {{kComplex, "input.y", kToFloat}},
       {{"", [](G g) { return elementwise("Complex", {0, g.dy}); }}}},
      {"Conj", {"input"}, {{kComplex, "vec2(input.x, -input.y)"}}, {{"", [](G g) { return conj(g.dy); }}}},
      {"ComplexAbs", x, {{kComplex, "complex_magnitude(x)", kToFloat}},
       {{"xy", [](G g) { return g.x * cast(divide_no_nan(g.dy, g.y), DType::complex64); }}}},
  };
  // clang-format on
}

}  // namespace

std::span<const ElementwiseOp> arithmetic_ops() {
  static const std::vector<ElementwiseOp> ops = make_arithmetic_ops();
  return ops;
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  return elementwise("SelectV2", {condition, if_true, if_false});
}

Tensor clip(const Tensor& x, double low, double high) {
  if (low > high) throw invalid_argument("clip: low is {}, expected at most high, which is {}", low, high);
  return elementwise("ClipByValue", {x, low, high});
}

Tensor abs(const Tensor& x) { return elementwise(x.dtype() == DType::complex64 ? "ComplexAbs" : "Abs", {x}); }
Tensor conj(const Tensor& z) { return z.dtype() == DType::complex64 ? elementwise("Conj", {z}) : z; }

Tensor add(const Operand& a, const Operand& b) { return elementwise("Add", {a, b}); }
Tensor subtract(const Operand& a, const Operand& b) { return elementwise("Sub", {a, b}); }
Tensor multiply(const Operand& a, const Operand& b) { return elementwise("Multiply", {a, b}); }
Tensor divide(const Operand& a, const Operand& b) { return elementwise("RealDiv", {a, b}); }
Tensor divide_no_nan(const Operand& a, const Operand& b) { return elementwise("DivNoNan", {a, b}); }
Tensor floor_divide(const Operand& a, const Operand& b) { return elementwise("FloorDiv", {a, b}); }
Tensor mod(const Operand& a, const Operand& b) { return elementwise("Mod", {a, b}); }
Tensor pow(const Operand& a, const Operand& b) { return elementwise("Pow", {a, b}); }
Tensor squared_difference(const Operand& a, const Operand& b) { return elementwise("SquaredDifference", {a, b}); }
Tensor maximum(const Operand& a, const Operand& b) { return elementwise("Maximum", {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return elementwise("Minimum", {a, b}); }
Tensor atan2(const Operand& a, const Operand& b) { return elementwise("Atan2", {a, b}); }

Tensor negative(const Tensor& x) { return elementwise("Neg", {x}); }
Tensor sign(const Tensor& x) { return elementwise("Sign", {x}); }
Tensor floor(const Tensor& x) { return elementwise("Floor", {x}); }
Tensor ceil(const Tensor& x) { return elementwise("Ceil", {x}); }
Tensor round(const Tensor& x) { return elementwise("Round", {x}); }
Tensor square(const Tensor& x) { return elementwise("Square", {x}); }
Tensor sqrt(const Tensor& x) { return elementwise("Sqrt", {x}); }
Tensor rsqrt(const Tensor& x) { return elementwise("Rsqrt", {x}); }
Tensor reciprocal(const Tensor& x) { return elementwise("Reciprocal", {x}); }
Tensor exp(const Tensor& x) { return elementwise("Exp", {x}); }
Tensor expm1(const Tensor& x) { return elementwise("Expm1", {x}); }
Tensor log(const Tensor& x) { return elementwise("Log", {x}); }
Tensor log1p(const Tensor& x) { return elementwise("Log1p", {x}); }
Tensor erf(const Tensor& x) { return elementwise("Erf", {x}); }
Tensor sin(const Tensor& x) { return elementwise("Sin", {x}); }
Tensor cos(const Tensor& x) { return elementwise("Cos", {x}); }
Tensor tan(const Tensor& x) { return elementwise("Tan", {x}); }
Tensor asin(const Tensor& x) { return elementwise("Asin", {x}); }
Tensor acos(const Tensor& x) { return elementwise("Acos", {x}); }
Tensor atan(const Tensor& x) { return elementwise("Atan", {x}); }
Tensor sinh(const Tensor& x) { return elementwise("Sinh", {x}); }
Tensor cosh(const Tensor& x) { return elementwise("Cosh", {x}); }
Tensor asinh(const Tensor& x) { return elementwise("Asinh", {x}); }
Tensor acosh(const Tensor& x) { return elementwise("Acosh", {x}); }
Tensor atanh(const Tensor& x) { return elementwise("Atanh", {x}); }

Tensor equal(const Operand& a, const Operand& b) { return elementwise("Equal", {a, b}); }
Tensor not_equal(const Operand& a, const Operand& b) { return elementwise("NotEqual", {a, b}); }
Tensor less(const Operand& a, const Operand& b) { return elementwise("Less", {a, b}); }
Tensor less_equal(const Operand& a, const Operand& b) { return elementwise("LessEqual", {a, b}); }
Tensor greater(const Operand& a, const Operand& b) { return elementwise("Greater", {a, b}); }
Tensor greater_equal(const Operand& a, const Operand& b) { return elementwise("GreaterEqual", {a, b}); }
Tensor is_nan(const Tensor& x) { return elementwise("IsNan", {x}); }
Tensor is_inf(const Tensor& x) { return elementwise("IsInf", {x}); }
Tensor is_finite(const Tensor& x) { return elementwise("IsFinite", {x}); }
Tensor logical_not(const Tensor& x) { return elementwise("LogicalNot", {x}); }
Tensor logical_and(const Operand& a, const Operand& b) { return elementwise("LogicalAnd", {a, b}); }
Tensor logical_or(const Operand& a, const Operand& b) { return elementwise("LogicalOr", {a, b}); }
Tensor logical_xor(const Operand& a, const Operand& b) { return elementwise("LogicalXor", {a, b}); }
Tensor bitwise_and(const Operand& a, const Operand& b) { return elementwise("BitwiseAnd", {a, b}); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return elementwise("BitwiseOr", {a, b}); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return elementwise("BitwiseXor", {a, b}); }

Tensor complex(const Tensor& real, const Tensor& imag) { return elementwise("Complex", {real, imag}); }
Tensor real(const Tensor& z) { return elementwise("Real", {z}); }
Tensor imag(const Tensor& z) { return elementwise("Imag", {z}); }

}  // namespace fragflow
