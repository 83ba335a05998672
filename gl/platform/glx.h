#pragma once

#include <optional>

namespace fragflow::gl {

/// A GLX context that was current on this thread. EGL refuses to replace one, and on X11 most applications have one.
class SuspendedGlx {
 public:
  /// Releases the current GLX context, if the process uses GLX and there is one.
  static std::optional<SuspendedGlx> suspend();
  /// Makes it current again. No EGL context may be.
  void resume() const noexcept;

 private:
  void* display_ = nullptr;
  unsigned long draw_ = 0;
  unsigned long read_ = 0;
  void* context_ = nullptr;
};

}  // namespace fragflow::gl
