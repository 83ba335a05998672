#pragma once

#include <string>

#include "runtime/formats/keras/layer_def.h"

namespace fragflow {

/// The table in `Model::summary`, with a line for each call of a layer. The model must have been lowered.
std::string layer_summary(const LayerDef& model);

}  // namespace fragflow
