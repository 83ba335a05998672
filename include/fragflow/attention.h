/// @file
/// Scaled dot-product attention.

#pragma once

#include <optional>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of `scaled_dot_product_attention`.
struct AttentionOptions {
  /// It broadcasts to `[..., heads, queries, keys]`. Bools say which keys a query sees, and floats add to the scores.
  Tensor mask{};
  /// Whether a query sees no later key. The last query lines up with the last key.
  bool is_causal = false;
  std::optional<float> scale{};  ///< By default `1 / sqrt(depth)`.
};

/// `softmax(scale * queries keys^T) values`, for `[..., heads, length, depth]`. Keys and values may have fewer heads,
/// each of which serves neighbouring heads of the queries. A query that sees no key takes the mean of all values.
Tensor scaled_dot_product_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                    const AttentionOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
