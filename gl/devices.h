#pragma once

#include <memory>
#include <string>

#include "gl/egl.h"

namespace fragflow::gl {

struct ChosenDevice {
  std::unique_ptr<EglContext> context;
  /// Why the other devices that were tried are of no use, in one line.
  std::string rejections;
};

/// A context on the device with this index or name, or for an empty one on the best.
ChosenDevice open_device(const Egl& egl, const std::string& name);

}  // namespace fragflow::gl
