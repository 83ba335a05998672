#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/formats/keras/layer_def.h"

// The `modelTopology` of a layers model's file.

namespace fragflow {

/// Reads what Keras 2, Keras 3 or TensorFlow.js wrote.
LayerDef read_topology(const nlohmann::json& topology);

/// Writes a model that has been lowered and pruned, as TensorFlow.js reads it.
nlohmann::json write_topology(const LayerDef& model);

}  // namespace fragflow
