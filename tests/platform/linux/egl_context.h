#pragma once

#include <memory>

#include "gl/devices.h"
#include "tests/support/support.h"

namespace fragflow::test {

/// A context on the test run's device, with its EGL library and display.
inline std::unique_ptr<gl::EglContext> open_egl_context() {
  gl::ChosenDevice device = gl::open_device(gl::Egl{options().egl_library}, options().device);
  return std::unique_ptr<gl::EglContext>{static_cast<gl::EglContext*>(device.context.release())};
}

}  // namespace fragflow::test
