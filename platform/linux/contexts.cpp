#include "platform/contexts.h"

#include <dlfcn.h>

namespace fragflow::platform {
namespace {

/// GLX's header would bring in all of Xlib, so the callers spell out the types.
template <typename Result, typename... Args>
Result call_glx(const char* name, Args... args) {
  void* library = dlopen("libGLX.so.0", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const Result result = reinterpret_cast<Result (*)(Args...)>(dlsym(library, name))(args...);
  dlclose(library);
  return result;
}

}  // namespace

const NativeDriver* native_driver() { return nullptr; }

std::function<void()> suspend_native_context() {
  void* context = call_glx<void*>("glXGetCurrentContext");
  if (context == nullptr) return {};
  const auto bind = [display = call_glx<void*>("glXGetCurrentDisplay")](unsigned long draw, unsigned long read,
                                                                        void* bound) {
    call_glx<int>("glXMakeContextCurrent", display, draw, read, bound);
  };
  const auto draw = call_glx<unsigned long>("glXGetCurrentDrawable");
  const auto read = call_glx<unsigned long>("glXGetCurrentReadDrawable");
  bind(0, 0, nullptr);
  return [=] { bind(draw, read, context); };
}

bool egl_displaces_native_context() { return false; }

}  // namespace fragflow::platform
