#include <numbers>

#include "runtime/ops/elementwise_table.h"

namespace fragflow {
namespace {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kNormalDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

/// The approximate GELU is `x * sigmoid(kGeluLinear * x + kGeluCubic * x³)`.
constexpr double kGeluLinear = 4 * kNormalDensityAtZero;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

// An activation's gradient is a row of its own, so that it takes one draw. Such a row is linear in `dy`, so it is its
// own gradient for that input; its other partial holds the activation's second derivative.
std::vector<ElementwiseOp> make_activation_ops() {
  using G = const ElementwiseOp::Saved&;
  const std::vector<std::string_view> x{"x"};
  const std::vector<std::string_view> dy_x{"dy", "x"};
  const std::vector<std::string_view> dy_y{"dy", "y"};
  const ElementwiseOp::Partial leak{"xb", [](G g) { return elementwise("LeakyReluGrad", {g.dy, g.x, g.b}); }};
  // clang-format off
  return {
      {"Relu", x, {{kFloat, "guarded_relu(x)"}, {kInt, "max(x, 0)"}},
       {{"y", [](G g) { return elementwise("ReluGrad", {g.dy, g.y}); }}}},
      {"ReluGrad", dy_y, {{kFloat, "y > 0.0 ? dy : 0.0"}},
       {{"b", [](G g) { return elementwise("ReluGrad", {g.dy, g.b}); }}, {}}},

      {"Relu6", x, {{kFloat, "keep_nan(x, clamp(x, 0.0, 6.0))"}, {kInt, "clamp(x, 0, 6)"}},
       {{"y", [](G g) { return elementwise("Relu6Grad", {g.dy, g.y}); }}}},
      {"Relu6Grad", dy_y, {{kFloat, "y > 0.0 && y < 6.0 ? dy : 0.0"}},
       {{"b", [](G g) { return elementwise("Relu6Grad", {g.dy, g.b}); }}, {}}},

      {"LeakyRelu", x, {{kFloat, "x > 0.0 ? x : alpha * x"}}, {leak}, {{"alpha", 0.2}}},
      {"Prelu", {"x", "alpha"}, {{kFloat, "x > 0.0 ? x : alpha * x"}},
       {leak, {"x", [](G g) { return g.dy * minimum(g.x, 0); }}}},
      {"LeakyReluGrad", {"dy", "x", "alpha?"}, {{kFloat, "x > 0.0 ? dy : alpha * dy"}},
       {{"bc", [](G g) { return elementwise("LeakyReluGrad", {g.dy, g.b, g.c}); }}, {},
        {"ab", [](G g) { return where(g.b > 0, 0, g.dy * g.a); }}}},

      {"Elu", x, {{kFloat, "x > 0.0 ? x : guarded_expm1(x)"}},
       {{"y", [](G g) { return elementwise("EluGrad", {g.dy, g.y}); }}}},
      {"EluGrad", dy_y, {{kFloat, "y < 0.0 ? dy * (y + 1.0) : dy"}},
       {{"b", [](G g) { return elementwise("EluGrad", {g.dy, g.b}); }},
        {"ab", [](G g) { return where(g.b < 0, g.dy * g.a, 0); }}}},

      {"Selu", x, {{kFloat, "x < 0.0 ? 1.75809934 * guarded_expm1(x) : 1.05070099 * x"}},
       {{"y", [](G g) { return g.dy * where(g.y < 0, g.y + kSeluScale * kSeluAlpha, kSeluScale); }}}},

      {"Sigmoid", x, {{kFloat, "guarded_sigmoid(x)"}},
       {{"y", [](G g) { return elementwise("SigmoidGrad", {g.dy, g.y}); }}}},
      {"SigmoidGrad", dy_y, {{kFloat, "dy * y * (1.0 - y)"}},
       {{"b", [](G g) { return elementwise("SigmoidGrad", {g.dy, g.b}); }},
        {"ab", [](G g) { return g.dy * g.a * (1 - 2 * g.b); }}}},

      {"Tanh", x, {{kFloat, "guarded_tanh(x)"}}, {{"y", [](G g) { return elementwise("TanhGrad", {g.dy, g.y}); }}}},
      {"TanhGrad", dy_y, {{kFloat, "dy * (1.0 - y * y)"}},
       {{"b", [](G g) { return elementwise("TanhGrad", {g.dy, g.b}); }},
        {"ab", [](G g) { return g.dy * g.a * g.b * -2; }}}},

      {"Swish", x, {{kFloat, "x * guarded_sigmoid(x)"}},
       {{"x", [](G g) { return elementwise("SwishGrad", {g.dy, g.x}); }}}},
      {"SwishGrad", dy_x, {{kFloat, "dy * guarded_sigmoid(x) * (1.0 + x * (1.0 - guarded_sigmoid(x)))"}},
       {{"b", [](G g) { return elementwise("SwishGrad", {g.dy, g.b}); }},
        {"ab", [](G g) {
           const Tensor s = sigmoid(g.b.tensor());
           return g.dy * g.a * s * (1 - s) * (2 + g.b * (1 - 2 * s)); }}}},

      {"HardSwish", x, {{kFloat, "x * clamp(x * (1.0 / 6.0) + 0.5, 0.0, 1.0)"}},
       {{"x", [](G g) { return elementwise("HardSwishGrad", {g.dy, g.x}); }}}},
      {"HardSwishGrad", dy_x, {{kFloat, "x <= -3.0 ? 0.0 : x >= 3.0 ? dy : dy * (x * (1.0 / 3.0) + 0.5)"}},
       {{"b", [](G g) { return elementwise("HardSwishGrad", {g.dy, g.b}); }},
        {"ab", [](G g) { return where(abs(g.b.tensor()) < 3, g.dy * g.a / 3, 0); }}}},

      {"Gelu", x, {{kFloat, "x * normal_cdf(x)"}}, {{"x", [](G g) { return elementwise("GeluGrad", {g.dy, g.x}); }}}},
      {"GeluGrad", dy_x, {{kFloat, "dy * (normal_cdf(x) + 0.39894228 * x * guarded_exp(-0.5 * x * x))"}},
       {{"b", [](G g) { return elementwise("GeluGrad", {g.dy, g.b}); }},
        {"ab", [](G g) {
           const Tensor squared = square(g.b.tensor());
           return g.dy * g.a * kNormalDensityAtZero * exp(-0.5 * squared) * (2 - squared); }}}},

      {"ApproximateGelu", x, {{kFloat, "x * guarded_sigmoid(x * (1.59576912 + 0.0713548163 * x * x))"}},
       {{"x", [](G g) {
           const Tensor squared = square(g.x);
           const Tensor s = sigmoid(g.x * (kGeluLinear + kGeluCubic * squared));
           return g.dy * (s + elementwise("SigmoidGrad", {g.x, s}) * (kGeluLinear + 3 * kGeluCubic * squared)); }}}},
      {"Mish", x, {{kFloat, "x * guarded_tanh(guarded_softplus(x))"}},
       {{"x", [](G g) {
           const Tensor t = tanh(softplus(g.x));
           return g.dy * (t + elementwise("TanhGrad", {g.x, t}) * sigmoid(g.x)); }}}},
      {"HardSigmoid", x, {{kFloat, "keep_nan(x, clamp(alpha * x + 0.5, 0.0, 1.0))"}},
       {{"by", [](G g) { return elementwise("Relu6Grad", {g.dy * g.b, 6 * g.y}); }}}, {{"alpha", 0.2}}},
      {"Softplus", x, {{kFloat, "guarded_softplus(x)"}}, {{"x", [](G g) { return g.dy * sigmoid(g.x); }}}},
      {"Softsign", x, {{kFloat, "guarded_divide(x, 1.0 + abs(x))"}},
       {{"x", [](G g) { return g.dy / square(1 + abs(g.x)); }}}},
      {"Step", x, {{kFloat, "keep_nan(x, x > 0.0 ? 1.0 : alpha)"}, {kInt, "x > 0 ? 1 : alpha"}}, {}, {{"alpha", 0}}},
  };
  // clang-format on
}

}  // namespace

std::span<const ElementwiseOp> activation_ops() {
  static const std::vector<ElementwiseOp> ops = make_activation_ops();
  return ops;
}

Tensor relu(const Tensor& x) { return elementwise("Relu", {x}); }
Tensor relu6(const Tensor& x) { return elementwise("Relu6", {x}); }
Tensor leaky_relu(const Tensor& x, double alpha) { return elementwise("LeakyRelu", {x, alpha}); }
Tensor prelu(const Tensor& x, const Tensor& alpha) { return elementwise("Prelu", {x, alpha}); }
Tensor elu(const Tensor& x) { return elementwise("Elu", {x}); }
Tensor selu(const Tensor& x) { return elementwise("Selu", {x}); }
Tensor gelu(const Tensor& x, bool approximate) { return elementwise(approximate ? "ApproximateGelu" : "Gelu", {x}); }
Tensor sigmoid(const Tensor& x) { return elementwise("Sigmoid", {x}); }
Tensor hard_sigmoid(const Tensor& x, double slope) { return elementwise("HardSigmoid", {x, slope}); }
Tensor tanh(const Tensor& x) { return elementwise("Tanh", {x}); }
Tensor swish(const Tensor& x) { return elementwise("Swish", {x}); }
Tensor hard_swish(const Tensor& x) { return elementwise("HardSwish", {x}); }
Tensor mish(const Tensor& x) { return elementwise("Mish", {x}); }
Tensor softplus(const Tensor& x) { return elementwise("Softplus", {x}); }
Tensor softsign(const Tensor& x) { return elementwise("Softsign", {x}); }
Tensor step(const Tensor& x, double alpha) { return elementwise("Step", {x, alpha}); }

}  // namespace fragflow
