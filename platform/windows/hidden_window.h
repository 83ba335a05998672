#pragma once

#include <thread>

#include "platform/windows/win32.h"

namespace fragflow::platform {

/// A window that never shows, with a pixel format for OpenGL: WGL makes no context without one.
///
/// It has a thread of its own, because a window ends with the thread that made it, and one whose messages nobody
/// answers holds up other programs.
class HiddenWindow {
 public:
  /// opengl32.dll must be loaded. Throws a `device` error if there is no desktop, or no driver.
  HiddenWindow();
  ~HiddenWindow();
  HiddenWindow(const HiddenWindow&) = delete;
  HiddenWindow& operator=(const HiddenWindow&) = delete;

  HDC surface() const { return surface_; }

 private:
  HWND window_ = nullptr;
  HDC surface_ = nullptr;
  std::thread keeper_;
};

}  // namespace fragflow::platform
