#include "runtime/ops/fused.h"

#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/expect.h"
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
  if (activation.kernel == "Relu") return relu(y);
  if (activation.kernel == "Relu6") return relu6(y);
  if (activation.kernel == "Elu") return elu(y);
  if (activation.kernel == "Sigmoid") return sigmoid(y);
  return activation.kernel == "Tanh" ? tanh(y) : y;
}

Formula fused_epilogue(const Tensor& bias, const Tensor& slopes, const FusedActivation& activation) {
  Formula epilogue{.code = bias.defined() ? "float x = value + bias;" : "float x = value;"};
  if (bias.defined()) epilogue.operands.push_back({"bias", bias});
  std::vector<Term> terms{{"x"}};
  std::string_view kernel = activation.kernel;
  if (kernel == "Prelu") {
    epilogue.operands.push_back({"slope", slopes});
    terms.push_back({"slope"});
  } else if (kernel == "LeakyRelu") {
    epilogue.uniforms.push_back({"slope", activation.leaky_alpha});
    terms.push_back({"$slope"});
    kernel = "Prelu";
  }
  const Term result = kernel.empty() ? terms[0] : elementwise_term(kernel, terms, {}, epilogue.uniforms).value();
  epilogue.code += fmt::format(" result = {};", result.expression);
  return epilogue;
}

/// A product, a bias and an activation: in one draw, or op by op where the tape needs the values between.
template <typename Options, auto Product, auto ProductThen>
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
    return ProductThen(x, weights, attrs.options, fused_epilogue(inputs[2], inputs[3], attrs.activation));
  }
  const Tensor y = Product(x, weights, attrs.options);
  return activate_unfused(bias.defined() ? y + inputs[2] : y, inputs[3], attrs.activation);
}

}  // namespace

void register_fused(Registry& registry) {
  const auto add = [&](std::string_view name, std::string_view x, std::string_view weights, KernelFunction run) {
    registry.add(KernelConfig{.name = name,
                              .inputs = {x, weights, "bias?", "preluActivationWeights?"},
                              .run = std::move(run),
                              .composite = true});
  };
  add("FusedConv2D", "x", "filter", kernel(&fused_kernel<Conv2DOptions, conv2d, conv2d_then>));
  add("FusedDepthwiseConv2D", "x", "filter",
      kernel(&fused_kernel<Conv2DOptions, depthwise_conv2d, depthwise_conv2d_then>));
  add("_FusedMatMul", "a", "b", kernel(&fused_kernel<MatMulOptions, matmul, matmul_then>));
}

}  // namespace fragflow
