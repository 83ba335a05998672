#pragma once

#include <vector>

#include "fragflow/attention.h"
#include "runtime/graph/lengths.h"

namespace fragflow {

/// How a softmax hides a logit. The ways differ only for a row whose logits are all hidden.
enum class Hiding {
  lowered,   ///< It falls by 1e9, which gives the row equal shares, and lets gradients through.
  replaced,  ///< It becomes -1e9, which gives the row equal shares.
  zeroed,    ///< Its share is 0.
};

/// A softmax over some axes together. `visible` broadcasts to the logits, or is undefined.
Tensor masked_softmax(Tensor logits, const std::vector<int>& axes, const Tensor& visible, Hiding hiding);

/// How many steps each key lies before each query: `[1, queries, keys]`, on the backend of `sibling`.
Tensor key_lags(const Tensor& sibling, const Length& queries, const Length& keys);

/// What both masks leave visible. Either may be undefined, which hides nothing.
Tensor also_visible(const Tensor& mask, const Tensor& other);

/// What becomes of the products of queries and keys before the softmax. Each tensor may be undefined.
struct ScoreRules {
  double scale = 1;
  Tensor bias{};     ///< Added to the scaled products.
  Tensor visible{};  ///< Bools that say which keys each query sees.
};

/// `scaled_dot_product_attention`, for callers that have a bias and a mask at once.
Tensor dot_product_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const ScoreRules& rules);

}  // namespace fragflow
