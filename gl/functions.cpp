#include "gl/functions.h"

#include <dlfcn.h>

#include "base/errors.h"

namespace fragflow::gl {
namespace {

GLADapiproc call_gl_loader(void* loader, const char* name) { return (*static_cast<const GlLoader*>(loader))(name); }

/// A window toolkit unloads GL when it ends, and a backend that outlives it still asks whether its context is there.
void keep_library_loaded(void* function) {
  if (Dl_info info; dladdr(function, &info) != 0) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

}  // namespace

Functions::Functions(const GlLoader& loader) : GladGLContext{} {
  GetString = reinterpret_cast<PFNGLGETSTRINGPROC>(loader("glGetString"));
  const std::string version = GetString != nullptr ? text(GL_VERSION) : "";
  if (version.empty()) throw device_error("no GL context is current on this thread; make one current to adopt it");
  is_desktop = !version.starts_with("OpenGL ES");
  const auto load = is_desktop ? gladLoadGLContextUserPtr : gladLoadGLES2ContextUserPtr;
  const int loaded = load(this, call_gl_loader, const_cast<GlLoader*>(&loader));
  if (loaded < (is_desktop ? GLAD_MAKE_VERSION(3, 3) : GLAD_MAKE_VERSION(3, 0))) {
    throw device_error("the context is \"{}\", expected OpenGL ES 3.0, OpenGL 3.3 or later", version);
  }
  keep_library_loaded(reinterpret_cast<void*>(IsSampler));
}

GLint Functions::integer(GLenum name) const {
  GLint value = 0;
  GetIntegerv(name, &value);
  return value;
}

std::string Functions::text(GLenum name) const {
  const GLubyte* value = GetString(name);
  return value != nullptr ? reinterpret_cast<const char*>(value) : "";
}

GLenum Functions::take_error() const {
  constexpr int kKindsOfError = 8;  // A lost context may report an error for ever.
  const GLenum first = GetError();
  GLenum next = first;
  for (int n = 0; n < kKindsOfError && next != GL_NO_ERROR; ++n) next = GetError();
  return first;
}

bool Functions::was_reset() const {
  // Drivers hand out pointers for names that they do not implement, so the version and extensions choose.
  const auto status = ES_VERSION_3_2 != 0 || (is_desktop && KHR_robustness != 0) ? GetGraphicsResetStatus
                      : KHR_robustness != 0                                      ? GetGraphicsResetStatusKHR
                      : is_desktop                                               ? GetGraphicsResetStatusARB
                                                                                 : GetGraphicsResetStatusEXT;
  return status != nullptr && status() != GL_NO_ERROR;
}

}  // namespace fragflow::gl
