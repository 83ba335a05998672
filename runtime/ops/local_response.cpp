#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "programs/channel_window.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/views.h"

namespace fragflow {

void fields(AttrReader& in, LocalResponseOptions& options) {
  in.optional("depthRadius", options.depth_radius).optional("bias", options.bias);
  in.optional("alpha", options.alpha).optional("beta", options.beta);
}

namespace {

TensorType local_response_type(const Tensor& x, const LocalResponseOptions& options) {
  expect_min_rank("x", x.shape(), 1);
  expect_at_least("depthRadius", options.depth_radius, 0);
  return {x.dtype(), x.shape()};
}

Tensor channel_window_kernel(const Tensor& x, const LocalResponseOptions& options) {
  const Shape view{span_of(x.shape(), 0, x.rank() - 1), x.shape()[-1]};
  const auto taps = static_cast<int>(std::min<std::int64_t>(2 * std::int64_t{options.depth_radius} + 1, view[1]));
  const Split split = split_steps(tuning_of(x), x.elements(), taps, kLoopBudget / 4);
  const Tensor parts = run(ChannelWindowProgram{view, options.depth_radius, split}, {x});
  return split.parts == 1 ? view_as(parts, x.shape()) : reduce_parts(parts, Reduction::sum, nullptr, x.shape());
}

extern const OpDef kChannelWindowSum;

/// The window is symmetric, so its sum is its own gradient.
Tensor channel_window_gradient(const Backprop& g) {
  return apply_op(kChannelWindowSum, {g.dy}, g.attrs<LocalResponseOptions>());
}

constexpr OpDef kChannelWindowSum{.name = "_ChannelWindowSum",
                                  .inputs = {"x"},
                                  .infer = infer<local_response_type>,
                                  .run = kernel<channel_window_kernel>,
                                  .gradients = {{"x", {}, channel_window_gradient}},
                                  .width = WidthRule::widens};

Tensor local_norm(const Tensor& x, const LocalResponseOptions& options) {
  return options.bias + options.alpha * apply_op(kChannelWindowSum, {square(widen(x))}, options);
}

Tensor lrn_kernel(const Tensor& x, const LocalResponseOptions& options) {
  return evaluate({.operands = {{"x", x}, {"factor", pow(local_norm(x, options), -options.beta)}},
                   .code = "result = x * factor;",
                   .width = WidthRule::narrows});
}

Tensor lrn_grad_kernel(const Tensor& x, const Tensor& y, const Tensor& dy, const LocalResponseOptions& options) {
  expect_shape("y", y, x.shape());
  expect_shape("dy", dy, x.shape());
  const Tensor norm = local_norm(x, options);
  const Tensor through_neighbours = x * apply_op(kChannelWindowSum, {widen(dy) * y / norm}, options);
  return dy * pow(norm, -options.beta) - 2 * options.alpha * options.beta * through_neighbours;
}

constexpr OpDef kLrnGrad{.name = "LRNGrad", .inputs = {"x", "y", "dy"}, .run = kernel<lrn_grad_kernel>};

Tensor lrn_gradient(const Backprop& g) {
  return apply_op(kLrnGrad, {g.saved("x"), g.saved("output"), g.dy}, g.attrs<LocalResponseOptions>());
}

constexpr OpDef kLrn{.name = "LRN",
                     .inputs = {"x"},
                     .infer = infer<local_response_type>,
                     .run = kernel<lrn_kernel>,
                     .gradients = {{"x", {"x", "output"}, lrn_gradient}},
                     .width = WidthRule::follows};

}  // namespace

Tensor local_response_normalization(const Tensor& x, const LocalResponseOptions& options) {
  return apply_op(kLrn, {x}, options);
}

void register_local_response(Registry& registry) { registry.add({&kLrn, &kLrnGrad, &kChannelWindowSum}); }

}  // namespace fragflow
