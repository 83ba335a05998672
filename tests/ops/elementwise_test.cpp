#include <algorithm>
#include <complex>
#include <numbers>
#include <sstream>

#include "fragflow/complex.h"
#include "runtime/backend/formula.h"
#include "runtime/core/apply.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/elementwise_table.h"
#include "runtime/ops/registry.h"
#include "tests/ops/math_support.h"

namespace fragflow::test {
namespace {

struct UnaryCase {
  const char* name;
  Tensor (*op)(const Tensor&);
  double (*reference)(double);
  /// Where the gradient is checked, on both sides of 0 if `low` is negative, but never close to it.
  float low = -2;
  float high = 2;
  double atol = 1e-36;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double soft_ramp(double x) { return x > 30 ? x : std::log1p(std::exp(x)); }

// clang-format off
const UnaryCase kUnaryCases[] = {
    {"negative", negative, [](double x) { return -x; }},
    {"abs", abs, std::fabs},
    {"sign", sign, [](double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {"floor", floor, std::floor, 0.1F, 0.9F},
    {"ceil", ceil, std::ceil, 0.1F, 0.9F},
    {"round", round, std::nearbyint, 0.6F, 1.4F},
    {"square", square, [](double x) { return x * x; }},
    {"sqrt", sqrt, std::sqrt, 0.5F},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.7F},
    {"reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.7F},
    {"exp", exp, std::exp, -1, 1},
    {"expm1", expm1, std::expm1, -1, 1},
    {"log", log, std::log, 0.6F},
    {"log1p", log1p, std::log1p, 0.1F},
    {"erf", erf, std::erf},
    {"erfc", [](const Tensor& x) { return elementwise("Erfc", {x}); }, std::erfc},
    {"sin", sin, std::sin},
    {"cos", cos, std::cos},
    {"tan", tan, std::tan, -0.8F, 0.8F},
    {"asin", asin, std::asin, -0.7F, 0.7F},
    {"acos", acos, std::acos, -0.7F, 0.7F},
    {"atan", atan, std::atan},
    {"sinh", sinh, std::sinh, -1, 1},
    {"cosh", cosh, std::cosh, -1, 1},
    {"tanh", tanh, std::tanh},
    {"asinh", asinh, std::asinh},
    {"acosh", acosh, std::acosh, 1.3F, 3},
    {"atanh", atanh, std::atanh, -0.7F, 0.7F},
    {"relu", relu, [](double x) { return x < 0 ? 0 : x; }},
    {"relu6", relu6, [](double x) { return x < 0 ? 0 : x > 6 ? 6 : x; }, -8, 8},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.3); }, [](double x) { return x > 0 ? x : 0.3 * x; }},
    {"elu", elu, [](double x) { return x > 0 ? x : std::expm1(x); }},
    {"selu", selu, [](double x) { return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x)); }},
    {"sigmoid", sigmoid, logistic},
    {"hard_sigmoid", [](const Tensor& x) { return hard_sigmoid(x); },
     [](double x) { return std::clamp(0.2 * x + 0.5, 0.0, 1.0); }, -4, 4, 1e-7},
    {"swish", swish, [](double x) { return x * logistic(x); }},
    {"hard_swish", hard_swish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }, -4, 4, 1e-6},
    {"mish", mish, [](double x) { return x * std::tanh(soft_ramp(x)); }},
    {"gelu", [](const Tensor& x) { return gelu(x); },
     [](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); }, -2, 2, 1e-6},
    {"approximate gelu", [](const Tensor& x) { return gelu(x, true); },
     [](double x) { return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); },
     -2, 2, 1e-7},
    {"softplus", softplus, soft_ramp},
    {"softsign", softsign, [](double x) { return x / (1 + std::fabs(x)); }},
    {"step", [](const Tensor& x) { return step(x, 0.25); }, [](double x) { return x > 0 ? 1 : x <= 0 ? 0.25 : x; }},
    {"clip", [](const Tensor& x) { return clip(x, -1, 1.5); }, [](double x) { return std::clamp(x, -1.0, 1.5); }},
};
// clang-format on

/// Both signs of every scale that a float has, and the special values.
std::vector<float> awkward_floats() {
  std::vector<float> values{0,  1e-30F,    1e-12F, 1e-6F, 1e-3F,     0.29F, 0.41F, 0.5F, 0.999999F,
                            1,  1.000001F, 1.5F,   2,     2.5F,      3,     9,     20,   45,
                            80, 89,        95,     1e4F,  123456.7F, 1e9F,  1e20F, 3e38F};
  values.insert(values.end(), {std::numbers::pi_v<float>, std::numbers::pi_v<float> * 1.5F, kInfinity, kNaN});
  for (const float value : std::vector{values}) values.push_back(-value);
  return values;
}

/// What a correctly rounded float op gives, overflow included.
double as_single(double exact) {
  return std::fabs(exact) > std::numeric_limits<float>::max() ? exact * kInfinity : static_cast<float>(exact);
}

/// Compares an op with its reference on every pair of the values.
template <Element T>
CheckResult matches_on_pairs(Tensor (*op)(const Operand&, const Operand&),
                             const std::function<double(double, double)>& reference, const std::vector<T>& values,
                             const Tolerance& tolerance = {.rtol = 2e-5, .atol = 1e-36}) {
  const auto count = static_cast<int>(values.size());
  std::vector<double> expected;
  for (const T a : values) {
    for (const T b : values) expected.push_back(std::is_integral_v<T> ? reference(a, b) : as_single(reference(a, b)));
  }
  return matches(op(gpu().tensor({count, 1}, values), vector_of(values)), {count, count}, expected, tolerance);
}

std::int64_t exact_int(double value) { return static_cast<std::int64_t>(value); }
double wrapped(std::int64_t value) { return static_cast<std::int32_t>(value); }

}  // namespace

TEST_CASE("unary ops are precise at every scale, and keep special values", "[math][elementwise]") {
  std::vector<float> values = awkward_floats();
  for (const float value : random_floats({300}, 1, -6, 6).to_vector()) values.push_back(value);
  const Tensor x = vector_of(values);
  for (const UnaryCase& unary : kUnaryCases) {
    CAPTURE(unary.name);
    std::vector<double> expected(values.size());
    std::transform(values.begin(), values.end(), expected.begin(),
                   [&](float v) { return as_single(unary.reference(v)); });
    CHECK(matches(unary.op(x), x.shape(), expected, {.rtol = 1e-5, .atol = unary.atol}));
  }
}

TEST_CASE("unary ops have first and second derivatives", "[math][elementwise][grad]") {
  for (const UnaryCase& unary : kUnaryCases) {
    CAPTURE(unary.name);
    std::vector<float> values;
    for (const float share : {0.0F, 0.17F, 0.35F, 0.65F, 0.79F, 1.0F})
      values.push_back(std::lerp(unary.low, unary.high, share));
    CHECK(check_two_orders([&](const Tensors& x) { return unary.op(x[0]); }, {vector_of(values)}));
  }
}

TEST_CASE("binary float ops follow IEEE on every pair of awkward values", "[math][elementwise]") {
  const std::vector<float> values = awkward_floats();
  const auto with_nan = [](double a, double b, double otherwise) { return std::isunordered(a, b) ? kNaN : otherwise; };
  CHECK(matches_on_pairs(add, std::plus{}, values));
  CHECK(matches_on_pairs(subtract, std::minus{}, values));
  CHECK(matches_on_pairs(multiply, std::multiplies{}, values));
  CHECK(matches_on_pairs(divide, std::divides{}, values));
  CHECK(matches_on_pairs(
      divide_no_nan, [](double a, double b) { return b == 0 ? 0 : a / b; }, values));
  CHECK(matches_on_pairs(
      squared_difference, [](double a, double b) { return (a - b) * (a - b); }, values));
  CHECK(matches_on_pairs(
      pow, [](double a, double b) { return std::pow(a, b); }, values));
  CHECK(matches_on_pairs(
      atan2, [](double a, double b) { return std::atan2(a, b); }, values));
  CHECK(matches_on_pairs(
      maximum, [&](double a, double b) { return with_nan(a, b, std::max(a, b)); }, values));
  CHECK(matches_on_pairs(
      minimum, [&](double a, double b) { return with_nan(a, b, std::min(a, b)); }, values));
  CHECK(matches_on_pairs(equal, std::equal_to{}, values));
  CHECK(matches_on_pairs(not_equal, std::not_equal_to{}, values));
  CHECK(matches_on_pairs(less, std::less{}, values));
  CHECK(matches_on_pairs(less_equal, std::less_equal{}, values));
  CHECK(matches_on_pairs(greater, std::greater{}, values));
  CHECK(matches_on_pairs(greater_equal, std::greater_equal{}, values));
}

TEST_CASE("mod is exact for any ratio, and multiples leave nothing", "[math][elementwise]") {
  const auto floored = [](double a, double b) {
    const double r = std::fmod(a, b);
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;
  };
  const std::vector<float> multiples{3, -3, 7, 41, -47, 55, 39, 91, -533, 611, 715, 0.25F};
  CHECK(matches_on_pairs(mod, floored, awkward_floats(), {.rtol = 0, .atol = 1e-37}));
  CHECK(matches_on_pairs(mod, floored, multiples, {.rtol = 0, .atol = 0}));
  CHECK(matches_on_pairs(floor_divide, [](double a, double b) { return std::floor(a / b); }, multiples, {0, 0}));
  CHECK(matches(pow(vector_of({3.F, -2.F, 10.F}), vector_of({2.F, 5.F, 7.F})), {3}, {9, -32, 1e7}, {0, 0}));
}

TEST_CASE("int32 ops are exact over the whole range", "[math][elementwise]") {
  const std::vector<int> values{0, 1, -1, 2, 3, -3, 7, -7, 41, 94, -47, 16'777'217, -1'000'003, kMostInt, kLeastInt};
  const auto floored = [](double a, double b) { return b == 0 ? 0 : exact_int(std::floor(a / b)); };
  const auto power = [](double a, double b) {
    if (b < 0 && std::fabs(a) != 1) return 0.0;
    std::uint32_t result = 1;
    auto base = static_cast<std::uint32_t>(exact_int(a));
    for (std::int64_t n = std::abs(exact_int(b)); n > 0; n /= 2, base *= base) result *= n % 2 == 1 ? base : 1;
    return wrapped(result);
  };
  const auto check = [&](auto op, auto exact) {
    return matches_on_pairs(
        op, [&](double a, double b) { return wrapped(exact(exact_int(a), exact_int(b))); }, values);
  };
  CHECK(check(add, std::plus{}));
  CHECK(check(multiply, std::multiplies{}));
  CHECK(check(floor_divide, floored));
  CHECK(check(mod, [&](auto a, auto b) { return b == 0 ? 0 : a - floored(a, b) * b; }));
  CHECK(check(less, std::less{}));
  CHECK(check(bitwise_and, std::bit_and{}));
  CHECK(check(bitwise_or, std::bit_or{}));
  CHECK(check(bitwise_xor, std::bit_xor{}));
  CHECK(matches_on_pairs(pow, power, values));
  CHECK(matches(clip(vector_of({kLeastInt, kMostInt}), -kInfinity, 16'777'217), {2}, {kLeastInt, 16'777'217}));
  CHECK(matches(vector_of({1, -7}) / 2, {2}, {0.5, -3.5}));
}

TEST_CASE("logical ops and tests for special values", "[math][elementwise]") {
  const std::vector<bool> both{false, true};
  CHECK(matches_on_pairs(logical_and, std::logical_and{}, both));
  CHECK(matches_on_pairs(logical_or, std::logical_or{}, both));
  CHECK(matches_on_pairs(logical_xor, std::not_equal_to{}, both));
  CHECK(matches(logical_not(vector_of(both)), {2}, {1, 0}));
  const Tensor x = vector_of({kNaN, kInfinity, 0.F, -kInfinity, 3e38F, -kNaN});
  CHECK(matches(is_nan(x), {6}, {1, 0, 0, 0, 0, 1}));
  CHECK(matches(is_inf(x), {6}, {0, 1, 0, 1, 0, 0}));
  CHECK(matches(is_finite(x), {6}, {0, 0, 1, 0, 1, 0}));
}

TEST_CASE("binary ops have first and second derivatives, through broadcasting and beside numbers", "[math][grad]") {
  const Tensor a = gpu().tensor({2, 3}, {0.9F, 1.3F, 1.75F, 1.1F, 0.6F, 1.55F});
  const Tensor b = vector_of({1.2F, 0.8F, 1.4F});
  const std::vector ops{add,
                        subtract,
                        multiply,
                        divide,
                        divide_no_nan,
                        mod,
                        floor_divide,
                        squared_difference,
                        maximum,
                        minimum,
                        static_cast<decltype(&add)>(pow),
                        static_cast<decltype(&add)>(atan2)};
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    CHECK(check_two_orders([&](const Tensors& x) { return ops[i](x[0], x[1]); }, {a, b}));
    CHECK(check_gradients([&](const Tensors& x) { return ops[i](x[0], 1.3) + ops[i](1.3, x[0]); }, {b}));
  }
  CHECK(check_two_orders([](const Tensors& x) { return prelu(x[0] - 1, x[1]); }, {a, b}));
  CHECK(check_gradients([](const Tensors& x) { return where(x[0] > 1, x[0], x[1]); }, {a, b}));
  CHECK(check_gradients([](const Tensors& x) { return add_n({x[0], square(x[0]), ones_like(x[0])}); }, {b}));
}

TEST_CASE("gradients at kinks follow TensorFlow", "[math][grad]") {
  const Tensor zero = vector_of({0.F, 0.F});
  const Tensors tie = grad([](const Tensors& x) { return sum(maximum(x[0], x[1])); }, {zero, zeros_like(zero)});
  CHECK(matches(tie[0], {2}, {1, 1}));
  CHECK(matches(tie[1], {2}, {0, 0}));
  CHECK(matches(grad([](const Tensors& x) { return sum(relu(x[0]) + abs(x[0])); }, {zero})[0], {2}, {0, 0}));
  CHECK(matches(grad([&](const Tensors& x) { return sum(pow(zero, x[0])); }, {zero + 2})[0], {2}, {0, 0}));
}

TEST_CASE("a number is a uniform, and an activation's gradient is one draw", "[math][elementwise]") {
  const Tensor x = vector_of({1.F, -2.F});
  const Tensor large = vector_of({kMostInt - 16'777'217});
  CHECK(matches(2 - x, {2}, {1, 4}));
  const Statistics before = gpu().statistics();
  CHECK(matches(7.5 - x, {2}, {6.5, 9.5}));
  CHECK(gpu().statistics().uploads == before.uploads);
  CHECK(gpu().statistics().programs_compiled == before.programs_compiled);
  CHECK(matches(large + 16'777'217, {1}, {kMostInt}));
  CHECK(matches(where(x > 0, 5, 7), {2}, {5, 7}));
  for (const auto activation : {relu, relu6, sigmoid, swish, elu, hard_swish}) {
    CHECK(draws_of([&] { vjp([&](const Tensors& v) { return Tensors{activation(v[0])}; }, {x}, {x}); }) == 2);
  }
}

TEST_CASE("cast truncates and saturates", "[math][elementwise]") {
  const Tensor x = vector_of({1.9F, -1.9F, 0.F, 3e9F, -3e9F, kNaN});
  CHECK(matches(cast(x, DType::int32), {6}, {1, -1, 0, kMostInt, kLeastInt, 0}));
  CHECK(matches(cast(x, DType::boolean), {6}, {1, 1, 0, 1, 1, 1}));
  CHECK(matches(cast(cast(vector_of({0, -5}), DType::boolean), DType::float32), {2}, {0, 1}));
  CHECK(cast(x > 0, DType::int32).dtype() == DType::int32);
}

TEST_CASE("add_n takes more tensors than a shader has samplers", "[math][elementwise]") {
  Tensors tensors;
  for (int i = 1; i <= 21; ++i) tensors.push_back(vector_of({i, -i * i}));
  CHECK(matches(add_n(tensors), {2}, {231, -3311}));
  CHECK(matches(add_n({tensors[2]}), {2}, {3, -9}));
}

TEST_CASE("Select picks rows by a vector, while where broadcasts it along the last axis", "[math][elementwise]") {
  const Tensor condition = vector_of({true, false});
  const Tensor t = gpu().tensor({2, 2}, {1.F, 2.F, kNaN, 4.F});
  CHECK(matches(apply_op(builtin_registry().op("Select"), {condition, t, -t}), {2, 2}, {1, 2, kNaN, -4}));
  CHECK(matches(where(condition, 0, t), {2, 2}, {0, 2, 0, 4}));
  CHECK(refuses(
      [&] {
        apply_op(builtin_registry().op("Select"), {vector_of({true, true, true}), t, t});
      },
      {"Select", "[3]", "[2]"}));
}

TEST_CASE("complex arithmetic and its gradients", "[math][complex]") {
  using Complex = std::complex<float>;
  const std::vector<Complex> a{{1, 2}, {-3, 0.5}, {3e30F, 4e30F}};
  const Complex b{2, -1};
  const Tensor z = vector_of(a);
  const Tensor w = gpu().scalar(b);
  CHECK(all_close(z * w, vector_of({a[0] * b, a[1] * b, a[2] * b})));
  CHECK(all_close(w / z, vector_of({b / a[0], b / a[1], b / a[2]})));
  CHECK(all_close(conj(z) - 1, vector_of({Complex{0, -2}, Complex{-4, -0.5}, std::conj(a[2])})));
  CHECK(all_close(sum(z), gpu().scalar(a[0] + a[1] + a[2])));
  CHECK(all_close(ones_like(z), complex(gpu().ones({3}), gpu().zeros({}))));
  CHECK(matches(abs(z), {3}, {std::sqrt(5), std::sqrt(9.25), 5e30}));
  CHECK(matches(imag(z), {3}, {2, 0.5, 4e30}));
  CHECK(matches(cast(z, DType::float32), {3}, {1, -3, 3e30}));
  const auto function = [](const Tensors& x) {
    const Tensor u = complex(x[0], x[1]);
    const Tensor v = u * u + conj(u) / (u + 3) * cast(x[0], DType::complex64);
    return abs(v) + real(v) * imag(v);
  };
  CHECK(check_gradients(function, {vector_of({0.5F, -1.F, 1.F}), vector_of({1.F, 0.7F, -0.3F})}));
}

TEST_CASE("full, arange and linspace", "[math][creation]") {
  CHECK(matches(gpu().full({2, 1, 3}, -kInfinity), Array{{2, 1, 3}, -kInfinity}));
  CHECK(matches(gpu().full({5}, kMostInt, DType::int32), Array{{5}, kMostInt}));
  CHECK(matches(gpu().zeros({0, 3}), Array{{0, 3}}));
  CHECK(matches(gpu().arange(-1.5, 0, 0.5), {3}, {-1.5, -1, -0.5}));
  CHECK(matches(gpu().arange(0, 0.3F, 0.1F), {3}, {0, 0.1, 0.2}));
  CHECK(matches(gpu().arange(kMostInt, kLeastInt, -2e9, DType::int32), {3}, {kMostInt, 147'483'647, -1'852'516'353}));
  CHECK(gpu().arange(5, 2).shape() == Shape{0});
  CHECK(matches(gpu().linspace(9, 0, 6), {6}, {9, 7.2, 5.4, 3.6, 1.8, 0}, {.rtol = 1e-6, .atol = 0}));
  CHECK(matches(gpu().linspace(2, 3, 1), {1}, {2}));
  CHECK(refuses([] { gpu().full({2}, 0.5, DType::int32); }, {"Fill", "0.5", "int32"}));
  CHECK(refuses([] { gpu().zeros({-2}); }, {"Fill", "[-2]"}));
  CHECK(refuses([] { gpu().arange(0, 1, 0); }, {"Range", "step"}));
  CHECK(refuses([] { gpu().arange(0, 1e12); }, {"Range", "limit"}, ErrorCode::resource_exhausted));
  CHECK(refuses([] { gpu().linspace(0, 1, 0); }, {"LinSpace", "num"}));
}

TEST_CASE("elementwise ops refuse bad operands by name", "[math][errors]") {
  const Tensor x = gpu().zeros({2, 3});
  const Tensor n = vector_of({1, 2, 3});
  CHECK(refuses([&] { add(x, gpu().zeros({2})); }, {"Add", "[2,3]", "[2]"}));
  CHECK(refuses([&] { multiply(x, n); }, {"Multiply", "b", "int32", "float32"}));
  CHECK(refuses([&] { multiply(n, 0.5); }, {"Multiply", "0.5", "int32"}));
  CHECK(refuses([&] { add(n, 3e9); }, {"Add", "3000000000", "int32"}));
  CHECK(refuses([&] { add(x, Tensor{}); }, {"Add", "b is missing"}));
  CHECK(refuses([&] { add(1, 2); }, {"Add", "numbers"}));
  CHECK(refuses([&] { exp(n); }, {"Exp", "int32", "float32"}));
  CHECK(refuses([&] { where(x, x, x); }, {"condition", "float32", "bool"}));
  CHECK(refuses([&] { clip(x, 2, 1); }, {"clip", "low is 2"}));
  CHECK(refuses([&] { add_n({x, gpu().zeros({3})}); }, {"AddN", "tensors[1]", "[3]", "[2,3]"}));
}

TEST_CASE("terms of the table chain into one formula", "[math][elementwise]") {
  Formula formula{.operands = {{"b", vector_of({1.F, -4.F})}, {"a", vector_of({3.F, 1.F})}}};
  const Term difference = elementwise_term(elementwise_op("Sub"), {Term{"b"}, Term{"a"}}, {}, formula.uniforms);
  const Term leaky = elementwise_term(elementwise_op("LeakyRelu"), {Term{"x"}}, {}, formula.uniforms);
  formula.code = "float x = " + difference.expression + "; result = " + leaky.expression + ";";
  CHECK(matches(evaluate(formula), {2}, {-0.4, -1}));
}

TEST_CASE("tensors print as nested rows", "[math][printing]") {
  CHECK(to_string(gpu().scalar(1.5F)) == "float32[] 1.5");
  CHECK(to_string(vector_of({true, false})) == "bool[2] [ true, false]");
  CHECK(to_string(gpu().scalar(std::complex<float>{1, -2})) == "complex64[] 1-2i");
  CHECK(to_string(gpu().tensor({2, 2}, {1, -20, 3, 4})) == "int32[2,2]\n[[  1, -20],\n [  3,   4]]");
  CHECK(to_string(gpu().zeros({0, 2})) == "float32[0,2] []");
  std::ostringstream out;
  out << gpu().arange(0, 1000) << ' ' << Tensor{};
  CHECK(out.str() == "float32[1000] [  0,   1,   2, ..., 997, 998, 999] undefined");
}

}  // namespace fragflow::test
