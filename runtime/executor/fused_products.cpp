#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/executor/runner.h"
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

Tensor activate(const Tensor& y, const Tensor& slopes, const FusedActivation& activation) {
  if (activation.kernel == "Prelu") return prelu(y, slopes);
  if (activation.kernel == "LeakyRelu") return leaky_relu(y, activation.leaky_alpha);
  return activation.kernel.empty() ? y : elementwise(activation.kernel, {y});
}

/// A product, a bias and an activation, run as a graph so that they fuse.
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
  const auto compose = [&](const Tensors& in) {
    const Tensor y = apply_op(*Product, {in[0], in[1]}, attrs.options);
    if (in[2].defined()) expect_broadcast("bias", in[2].shape(), y.shape());
    if (in[3].defined()) expect_broadcast("preluActivationWeights", in[3].shape(), y.shape());
    return Tensors{activate(in[2].defined() ? y + in[2] : y, in[3], attrs.activation)};
  };
  return run_fused(compose, inputs)[0];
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
