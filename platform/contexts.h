#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "fragflow/backend_options.h"

// The system's native way to GL, beside EGL: GLX or WGL.

namespace fragflow::platform {

/// A headless context of our own, which any one thread at a time may use.
class OwnContext {
 public:
  OwnContext() = default;
  virtual ~OwnContext() = default;
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;

  /// It is called while the context is current.
  virtual GlLoader loader() const = 0;
  /// Makes it current on this thread, and remembers what was.
  virtual void make_current() = 0;
  /// Puts that back. A context that stayed current could not be used from another thread.
  virtual void restore_previous() noexcept = 0;

  /// Both, around a block.
  class Current {
   public:
    explicit Current(OwnContext& context) : context_{context} { context.make_current(); }
    ~Current() { context_.restore_previous(); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    OwnContext& context_;
  };
};

/// How to get a context where EGL gives none.
struct NativeDriver {
  std::string_view name;
  /// Throws a `device` error if it gets none.
  std::unique_ptr<OwnContext> (*open)();
};

/// Null on a system where only EGL works without a window.
const NativeDriver* native_driver();

/// Releases the native context that is current on this thread. The result makes it current again once no EGL context
/// is, and is empty if there was none.
std::function<void()> suspend_native_context();

/// Whether EGL may take the place of a native context without a word. If not, it refuses to.
bool egl_displaces_native_context();

}  // namespace fragflow::platform
