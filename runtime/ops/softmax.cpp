#include "runtime/ops/softmax.h"

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/core/logits.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/row_norm.h"
#include "runtime/ops/views.h"

namespace fragflow {

void fields(AttrReader& in, SoftmaxAttrs& attrs) { in.optional("dim", attrs.axis).optional("axis", attrs.axis); }

namespace {

TensorType softmax_type(const Tensor& logits, const SoftmaxAttrs& attrs) {
  normalize_axis("axis", attrs.axis, logits.rank());
  return {logits.dtype(), logits.shape()};
}

/// The operands of the last draw: `x`, its maximum `top`, and the `total` of exp(x - top). The two are kept apart, as
/// their combination, top + log(total), would round the total away for large logits.
std::vector<Formula::Operand> softmax_operands(const Tensor& logits, int axis) {
  const ReducedAxes axes{logits.shape(), axis};
  const Shape shape = axes.result(true);
  Formula terms{.operands = {{"x", logits}, {"top", reduce_values(logits, Reduction::max, axes, shape)}},
                .code = "result = guarded_exp(x - top);"};
  const Tensor total = reduce_terms(terms, Reduction::sum, axes, shape);
  terms.operands.push_back({"total", total});
  return terms.operands;
}

Tensor softmax_kernel(const Tensor& logits, const SoftmaxAttrs& attrs) {
  const bool is_last = is_last_axis(attrs.axis, logits.rank());
  Tensor y = is_last ? normalize_rows(logits, RowNorm::softmax) : Tensor{};
  if (!y.defined()) {
    y = evaluate({.name = "SoftmaxProgram",
                  .operands = softmax_operands(logits, attrs.axis),
                  .code = "result = guarded_exp(x - top) / total;"});
  }
  return is_last ? with_logits(y, logits, Squashing::softmax) : y;
}

Tensor log_softmax_kernel(const Tensor& logits, const SoftmaxAttrs& attrs) {
  if (is_last_axis(attrs.axis, logits.rank())) {
    if (Tensor y = normalize_rows(logits, RowNorm::log_softmax); y.defined()) return y;
  }
  return evaluate({.name = "LogSoftmaxProgram",
                   .operands = softmax_operands(logits, attrs.axis),
                   .code = "result = x - top - guarded_log(total);"});
}

Tensor softmax_gradient(const Backprop& g) {
  const Tensor& y = g.saved("output");
  // A cross-entropy's dy is about 1 / y, which may be past the largest half.
  const Tensor dy = widen(g.dy);
  return (dy - sum(dy * y, g.attrs<SoftmaxAttrs>().axis, true)) * y;
}

Tensor log_softmax_gradient(const Backprop& g) {
  return g.dy - exp(g.saved("output")) * sum(g.dy, g.attrs<SoftmaxAttrs>().axis, true);
}

}  // namespace

constexpr OpDef kSoftmax{.name = "Softmax",
                         .inputs = {"logits"},
                         .infer = infer<softmax_type>,
                         .run = kernel<softmax_kernel>,
                         .gradients = {{"logits", {"output"}, softmax_gradient}},
                         .width = WidthRule::follows};

constexpr OpDef kLogSoftmax{.name = "LogSoftmax",
                            .inputs = {"logits"},
                            .infer = infer<softmax_type>,
                            .run = kernel<log_softmax_kernel>,
                            .gradients = {{"logits", {"output"}, log_softmax_gradient}},
                            .width = WidthRule::follows};

Tensor softmax(const Tensor& logits, int axis) { return apply_op(kSoftmax, {logits}, SoftmaxAttrs{axis}); }

Tensor log_softmax(const Tensor& logits, int axis) { return apply_op(kLogSoftmax, {logits}, SoftmaxAttrs{axis}); }

void register_softmax(Registry& registry) { registry.add({&kSoftmax, &kLogSoftmax}); }

}  // namespace fragflow
