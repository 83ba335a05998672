#pragma once

#include "fragflow/tensor.h"

// Probabilities remember the logits that they came from, so that a cross-entropy can take those, as Keras's does.

namespace fragflow {

/// A sigmoid, or a softmax along the last axis.
enum class Squashing { sigmoid, softmax };

/// Notes the logits on a tensor that was just computed from them, and gives it back.
Tensor with_logits(Tensor probabilities, const Tensor& logits, Squashing kind);

/// Undefined unless `probabilities` is the very result of that op.
Tensor logits_of(const Tensor& probabilities, Squashing kind);

}  // namespace fragflow
