#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/backend/formula.h"
#include "runtime/core/apply.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

struct FusedActivation {
  /// The elementwise kernel, or none.
  std::string_view kernel;
  double leaky_alpha = 0.2;
};

template <typename Options>
struct FusedAttrs {
  Options options;
  FusedActivation activation;
};

template <typename Options>
void fields(AttrReader& in, FusedAttrs<Options>& attrs) {
  fields(in.optional("leakyreluAlpha", attrs.activation.leaky_alpha), attrs.options);
  in.choice("activation", attrs.activation.kernel,
            {{"linear", ""},
             {"relu", "Relu"},
             {"relu6", "Relu6"},
             {"elu", "Elu"},
             {"sigmoid", "Sigmoid"},
             {"tanh", "Tanh"},
             {"prelu", "Prelu"},
             {"leakyrelu", "LeakyRelu"}});
}

bool channels_come_first(const Conv2DOptions& options) { return options.data_format == DataFormat::channels_first; }
bool channels_come_first(const MatMulOptions& /*unused*/) { return false; }

Tensor activate_unfused(const Tensor& y, const Tensor& slopes, const FusedActivation& activation) {
  if (activation.kernel == "Prelu") return prelu(y, slopes);
  if (activation.kernel == "LeakyRelu") return leaky_relu(y, activation.leaky_alpha);
  return activation.kernel.empty() ? y : elementwise(activation.kernel, {y});
}

Formula fused_epilogue(const Tensor& bias, const Tensor& slopes, const FusedActivation& activation) {
  Formula epilogue{.code = bias.defined() ? "float x = value + bias;" : "float x = value;"};
  if (bias.defined()) epilogue.operands.push_back({"bias", bias});
  Terms terms{Term{"x"}};
  std::string_view kernel = activation.kernel;
  if (kernel == "Prelu") {
    epilogue.operands.push_back({"slope", slopes});
    terms[1] = {"slope"};
  } else if (kernel == "LeakyRelu") {
    epilogue.uniforms.push_back({"slope", activation.leaky_alpha});
    terms[1] = {"$slope"};
    kernel = "Prelu";
  }
  const Term result =
      kernel.empty() ? *terms[0] : elementwise_term(elementwise_op(kernel), terms, {}, epilogue.uniforms);
  epilogue.code += fmt::format(" result = {};", result.expression);
  return epilogue;
}

/// A product, a bias and an activation: in one draw, or op by op where the tape needs the values between.
template <typename Options, const OpDef* Product>
Tensor fused_kernel(const Tensor& x, const Tensor& weights, const Tensor& bias, const Tensor& slopes,
                    const FusedAttrs<Options>& attrs) {
  if (attrs.activation.kernel == "Prelu" && !slopes.defined()) {
    throw invalid_argument("preluActivationWeights is missing, expected it with the activation prelu");
  }
  const auto per_channel = [&](std::string_view name, const Tensor& operand) {
    if (!operand.defined()) return operand;
    expect_dtype(name, operand, kFloat);
    return operand.rank() == 1 && channels_come_first(attrs.options) ? reshape(operand, {-1, 1, 1}) : operand;
  };
  const Tensors inputs{x, weights, per_channel("bias", bias), per_channel("preluActivationWeights", slopes)};
  if (std::none_of(inputs.begin(), inputs.end(), is_watched)) {
    const Formula epilogue = fused_epilogue(inputs[2], inputs[3], attrs.activation);
    return apply_call({.op = *Product, .inputs = {x, weights}, .attrs = attrs.options, .epilogue = &epilogue})[0];
  }
  const Tensor y = apply_op(*Product, {x, weights}, attrs.options);
  return activate_unfused(bias.defined() ? y + inputs[2] : y, inputs[3], attrs.activation);
}

template <typename Options, const OpDef* Product>
constexpr OpDef fused_def(std::string_view name, std::string_view x, std::string_view weights) {
  return {.name = name,
          .inputs = {x, weights, "bias?", "preluActivationWeights?"},
          .run = kernel<fused_kernel<Options, Product>>};
}

constexpr OpDef kFusedConv2D = fused_def<Conv2DOptions, &kConv2D>("FusedConv2D", "x", "filter");
constexpr OpDef kFusedDepthwise = fused_def<Conv2DOptions, &kDepthwiseConv2D>("FusedDepthwiseConv2D", "x", "filter");
constexpr OpDef kFusedMatMul = fused_def<MatMulOptions, &kMatMul>("_FusedMatMul", "a", "b");

}  // namespace

void register_fused(Registry& registry) { registry.add({&kFusedConv2D, &kFusedDepthwise, &kFusedMatMul}); }

}  // namespace fragflow
