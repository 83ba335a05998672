#pragma once

#include <memory>

#include "fragflow/backend_options.h"
#include "gl/egl.h"

namespace fragflow::gl {

/// A context on the device that `options.device` names, or on the best one.
std::unique_ptr<EglContext> open_device(const BackendOptions& options);

}  // namespace fragflow::gl
