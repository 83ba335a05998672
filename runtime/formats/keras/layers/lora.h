#pragma once

#include "runtime/formats/keras/lowering/layer_context.h"

namespace fragflow {

/// A kernel or an embedding. With `lora_rank` it stays as it is, and two thin factors train, whose product adds to it.
Tensor adaptable_weight(const LayerContext& l, WeightRequest request);

}  // namespace fragflow
