#pragma once

#include <memory>
#include <string>

#include "gl/egl.h"

namespace fragflow::gl {

struct ChosenDevice {
  std::unique_ptr<platform::OwnContext> context;
  /// Why the other devices that were tried are of no use, in one line.
  std::string rejections;
};

/// A context on the device with this index or name, or for an empty one on the best.
ChosenDevice open_device(const Egl& egl, const std::string& name);
/// The same in the library at this path. An empty one stands for the system's EGL, and after it its native driver.
ChosenDevice open_device(const std::filesystem::path& egl_library, const std::string& name);

}  // namespace fragflow::gl
