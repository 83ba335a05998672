#pragma once

#include <vector>

#include "fragflow/attention.h"
#include "runtime/graph/lengths.h"

namespace fragflow {

/// How a softmax hides a logit. The ways differ only where all of a row are hidden.
enum class Hiding {
  lowered,   ///< It falls by 1e9, which gives the row equal shares, and lets gradients through.
  replaced,  ///< It becomes -1e9, which gives the row equal shares.
  zeroed,    ///< Its share is 0.
};

/// A softmax over some axes together. `visible` broadcasts to the logits, or is undefined.
Tensor masked_softmax(Tensor logits, const std::vector<int>& axes, const Tensor& visible, Hiding hiding);

/// How many steps each key lies before each query: `[1, queries, keys]`, on the backend of `sibling`.
Tensor key_lags(const Tensor& sibling, const Length& queries, const Length& keys);

}  // namespace fragflow
