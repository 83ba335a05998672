#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/normalization.h"
#include "programs/channel_window.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/registry.h"

namespace fragflow {

void fields(AttrReader& in, LocalResponseOptions& options) {
  in.optional("depthRadius", options.depth_radius).optional("bias", options.bias);
  in.optional("alpha", options.alpha).optional("beta", options.beta);
}

namespace {

Tensor channel_window_kernel(const Tensor& x, const LocalResponseOptions& options) {
  expect_min_rank("x", x.shape(), 1);
  expect_at_least("depthRadius", options.depth_radius, 0);
  const Shape view{span_of(x.shape(), 0, x.rank() - 1), x.shape()[-1]};
  const auto taps = static_cast<int>(std::min<std::int64_t>(2 * std::int64_t{options.depth_radius} + 1, view[1]));
  const Split split = split_steps(tuning_of(x), x.elements(), taps, kLoopBudget / 4);
  const Tensor parts = run(ChannelWindowProgram{view, options.depth_radius, split}, {x});
  return split.parts == 1 ? view_as(parts, x.shape()) : reduce_parts(parts, Reduction::sum, nullptr, x.shape());
}

/// The window is symmetric, so this sum is its own gradient.
Tensor channel_window_sum(const Tensor& x, const LocalResponseOptions& options) {
  return run_kernel("_ChannelWindowSum", {x}, options);
}

Tensor local_norm(const Tensor& x, const LocalResponseOptions& options) {
  return options.bias + options.alpha * channel_window_sum(square(x), options);
}

Tensor lrn_kernel(const Tensor& x, const LocalResponseOptions& options) {
  return x * pow(local_norm(x, options), -options.beta);
}

Tensor lrn_grad_kernel(const Tensor& x, const Tensor& y, const Tensor& dy, const LocalResponseOptions& options) {
  expect_shape("y", y, x.shape());
  expect_shape("dy", dy, x.shape());
  const Tensor norm = local_norm(x, options);
  const Tensor through_neighbours = x * channel_window_sum(dy * y / norm, options);
  return dy * pow(norm, -options.beta) - 2 * options.alpha * options.beta * through_neighbours;
}

}  // namespace

Tensor local_response_normalization(const Tensor& x, const LocalResponseOptions& options) {
  return run_kernel("LRN", {x}, options);
}

void register_local_response(Registry& registry) {
  registry.add(KernelConfig{.name = "LRN", .inputs = {"x"}, .run = kernel(lrn_kernel), .composite = true});
  registry.add(
      KernelConfig{.name = "LRNGrad", .inputs = {"x", "y", "dy"}, .run = kernel(lrn_grad_kernel), .composite = true});
  registry.add(KernelConfig{.name = "_ChannelWindowSum", .inputs = {"x"}, .run = kernel(channel_window_kernel)});
  const auto gradient = [](const Backprop& g) { return channel_window_sum(g.dy, g.attrs<LocalResponseOptions>()); };
  registry.add(GradConfig{"_ChannelWindowSum", {{"x", {}, gradient}}});
}

}  // namespace fragflow
