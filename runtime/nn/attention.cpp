#include "runtime/nn/attention.h"

#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/normalization.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/core/expect.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

Tensor with_heads_of(const Tensor& queries, std::string_view name, const Tensor& x) {
  expect_rank(name, x.shape(), queries.rank());
  if (x.rank() < 4) return x;
  const auto [heads, own] = std::pair{queries.shape()[-3], x.shape()[-3]};
  if (own == 1 || lengths_match(own, heads)) return x;
  if (own == 0 || heads % own != 0)
    throw invalid_argument("{} has {} heads, expected a divisor of the queries' {}", name, own, heads);
  return repeat_positions(x, x.rank() - 3, heads / own);
}

}  // namespace

Tensor masked_softmax(Tensor logits, const std::vector<int>& axes, const Tensor& visible, Hiding hiding) {
  if (visible.defined()) {
    constexpr double kHiddenLogit = -1e9;
    expect_broadcast("the mask", visible.shape(), logits.shape());
    logits = widen(logits);
    logits = where(visible, logits, hiding == Hiding::lowered ? Operand{logits + kHiddenLogit} : kHiddenLogit);
  }
  Tensor shares;
  if (axes.size() == 1) {
    shares = softmax(logits, axes[0]);
  } else {
    const Tensor powers = exp(logits - max(logits, axes, true));
    shares = powers / sum(powers, axes, true);
  }
  return visible.defined() && hiding == Hiding::zeroed ? where(visible, shares, 0) : shares;
}

Tensor key_lags(const Tensor& sibling, const Length& queries, const Length& keys) {
  const Tensor one = host_tensor(HostTensor::scalar(1), sibling);
  return cumsum(expand_to(one, {1, queries, 1}), 1) - cumsum(expand_to(one, {1, 1, keys}), 2);
}

Tensor also_visible(const Tensor& mask, const Tensor& other) {
  if (!mask.defined()) return other;
  return other.defined() ? logical_and(mask, other) : mask;
}

Tensor dot_product_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const ScoreRules& rules) {
  Tensor scores = matmul(queries, with_heads_of(queries, "keys", keys), {.transpose_b = true}) * rules.scale;
  if (rules.bias.defined()) {
    expect_broadcast("the mask", rules.bias.shape(), scores.shape());
    scores = widen(scores) + rules.bias;
  }
  return matmul(masked_softmax(scores, {-1}, rules.visible, Hiding::replaced),
                with_heads_of(queries, "values", values));
}

Tensor scaled_dot_product_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                    const AttentionOptions& options) try {
  expect_min_rank("queries", queries.shape(), 2);
  expect_rank("keys", keys.shape(), queries.rank());
  const int depth = queries.shape()[-1];
  if (!options.scale && depth < 1)
    throw invalid_argument("queries has shape {}, expected a fixed depth above 0", queries.shape());
  ScoreRules rules{.scale = options.scale ? *options.scale : 1 / std::sqrt(depth)};
  if (options.mask.defined()) {
    expect_dtype("mask", options.mask, {DType::boolean, DType::float32});
    (options.mask.dtype() == DType::boolean ? rules.visible : rules.bias) = options.mask;
  }
  if (options.is_causal) {
    const Length query_count{queries, -2};
    const Length key_count{keys, -2};
    const Tensor is_past =
        squeeze(key_lags(queries, query_count, key_count), {0}) >= (query_count - key_count).tensor(queries);
    rules.visible = also_visible(rules.visible, is_past);
  }
  return dot_product_attention(queries, keys, values, rules);
} catch (const Error& error) {
  throw within("scaled_dot_product_attention", error);
}

}  // namespace fragflow
