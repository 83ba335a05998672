#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

struct SoftmaxAttrs {
  int axis = -1;
};

void fields(AttrReader& in, SoftmaxAttrs& attrs) { in.optional("dim", attrs.axis).optional("axis", attrs.axis); }

/// The operands of the last draw: `x`, its maximum `top`, and the `total` of exp(x - top). The two are kept apart, as
/// their combination, top + log(total), would round the total away for large logits.
std::vector<Formula::Operand> softmax_operands(const Tensor& logits, int axis) {
  const ReducedAxes axes{logits.shape(), axis};
  const Shape shape = axes.result(true);
  const FullPrecision statistics{logits.backend()};
  Formula terms{.operands = {{"x", logits}, {"top", reduce_values(logits, Reduction::max, axes, shape)}},
                .code = "result = guarded_exp(x - top);"};
  const Tensor total = reduce_terms(terms, Reduction::sum, axes, shape);
  terms.operands.push_back({"total", total});
  return terms.operands;
}

Tensor softmax_kernel(const Tensor& logits, const SoftmaxAttrs& attrs) {
  return evaluate({.name = "SoftmaxProgram",
                   .operands = softmax_operands(logits, attrs.axis),
                   .code = "result = guarded_exp(x - top) / total;"});
}

Tensor log_softmax_kernel(const Tensor& logits, const SoftmaxAttrs& attrs) {
  return evaluate({.name = "LogSoftmaxProgram",
                   .operands = softmax_operands(logits, attrs.axis),
                   .code = "result = x - top - guarded_log(total);"});
}

Tensor softmax_gradient(const Backprop& g) {
  const Tensor& y = g.saved("output");
  // A cross-entropy's dy is about 1 / y, which may be past the largest half.
  const FullPrecision precise{y.backend()};
  return (g.dy - sum(g.dy * y, g.attrs<SoftmaxAttrs>().axis, true)) * y;
}

Tensor log_softmax_gradient(const Backprop& g) {
  return g.dy - exp(g.saved("output")) * sum(g.dy, g.attrs<SoftmaxAttrs>().axis, true);
}

}  // namespace

Tensor softmax(const Tensor& logits, int axis) { return run_kernel("Softmax", {logits}, SoftmaxAttrs{axis}); }

Tensor log_softmax(const Tensor& logits, int axis) { return run_kernel("LogSoftmax", {logits}, SoftmaxAttrs{axis}); }

void register_softmax(Registry& registry) {
  registry.add(KernelConfig{"Softmax", {"logits"}, kFloat, kernel(softmax_kernel)});
  registry.add(KernelConfig{"LogSoftmax", {"logits"}, kFloat, kernel(log_softmax_kernel)});
  registry.add(GradConfig{"Softmax", {{"logits", {"output"}, softmax_gradient}}});
  registry.add(GradConfig{"LogSoftmax", {{"logits", {"output"}, log_softmax_gradient}}});
}

}  // namespace fragflow
