#pragma once

#include <string>

#include "runtime/files/shared_bytes.h"

namespace fragflow {

/// The TensorFlow Lite model with this name in a MediaPipe bundle, or with no name its only one. A model of a bundle
/// inside the bundle is named `inner.task/model.tflite`.
SharedBytes model_in_bundle(const SharedBytes& bundle, const std::string& name);

}  // namespace fragflow
