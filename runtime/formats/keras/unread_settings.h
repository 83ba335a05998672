#pragma once

#include "runtime/formats/keras/layer_def.h"

namespace fragflow {

/// Throws if a layer from a file has a setting that lowering did not read, unless it is known to change no value.
void refuse_unread_settings(const LayerDef& model);

}  // namespace fragflow
