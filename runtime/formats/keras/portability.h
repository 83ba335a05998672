#pragma once

#include "runtime/formats/keras/layer_def.h"

namespace fragflow {

/// Whether TensorFlow.js's layers take a model that has just been lowered, and compute the same.
bool is_portable(const LayerDef& model);

}  // namespace fragflow
