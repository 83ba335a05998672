#include "gl/platform/glx.h"

#include <dlfcn.h>

namespace fragflow::gl {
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

std::optional<SuspendedGlx> SuspendedGlx::suspend() {
  SuspendedGlx glx;
  glx.context_ = call_glx<void*>("glXGetCurrentContext");
  if (glx.context_ == nullptr) return {};
  glx.display_ = call_glx<void*>("glXGetCurrentDisplay");
  glx.draw_ = call_glx<unsigned long>("glXGetCurrentDrawable");
  glx.read_ = call_glx<unsigned long>("glXGetCurrentReadDrawable");
  SuspendedGlx none;
  none.display_ = glx.display_;
  none.resume();
  return glx;
}

void SuspendedGlx::resume() const noexcept { call_glx<int>("glXMakeContextCurrent", display_, draw_, read_, context_); }

}  // namespace fragflow::gl
