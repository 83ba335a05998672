#include "gl/functions.h"

#include <algorithm>

#include "base/errors.h"
#include "platform/libraries.h"
#include "platform/process.h"

namespace fragflow::gl {
namespace {

GLADapiproc call_gl_loader(void* loader, const char* name) { return (*static_cast<const GlLoader*>(loader))(name); }

}  // namespace

Functions::Functions(const GlLoader& loader) : GladGLContext{} {
  GetString = reinterpret_cast<PFNGLGETSTRINGPROC>(loader("glGetString"));
  if (GetString == nullptr) {
    throw device_error("the loader gives no glGetString: no GL context is current, or it finds no core functions");
  }
  const std::string version = text(GL_VERSION);
  if (version.empty()) throw device_error("no GL context is current on this thread; make one current to adopt it");
  is_desktop = !version.starts_with("OpenGL ES");
  const auto load = is_desktop ? gladLoadGLContextUserPtr : gladLoadGLES2ContextUserPtr;
  const int loaded = load(this, call_gl_loader, const_cast<GlLoader*>(&loader));
  if (loaded < (is_desktop ? GLAD_MAKE_VERSION(3, 3) : GLAD_MAKE_VERSION(3, 0))) {
    throw device_error("the context is \"{}\", expected OpenGL ES 3.0, OpenGL 3.3 or later", version);
  }
  has_compute = loaded >= (is_desktop ? GLAD_MAKE_VERSION(4, 3) : GLAD_MAKE_VERSION(3, 1));
  load_extensions(loader);
  // A window toolkit unloads GL when it ends, and a backend that outlives it still asks whether its context is there.
  platform::keep_library_loaded(reinterpret_cast<void*>(IsVertexArray));
  platform::watch_for_fork_and_exit();
}

void Functions::load_extensions(const GlLoader& loader) {
  for (GLint n = integer(GL_NUM_EXTENSIONS); n-- > 0;) {
    if (const GLubyte* name = GetStringi(GL_EXTENSIONS, n))
      extensions_.emplace_back(reinterpret_cast<const char*>(name));
  }
  for (const std::string vendor : {"ARB", "OES", "EXT", "NV", "ANGLE"}) {
    const auto offers = [&](const char* feature) { return has_extension(fmt::format("GL_{}_{}", vendor, feature)); };
    const auto load = [&]<typename Function>(Function& function, const char* name) {
      if (function == nullptr)
        function = reinterpret_cast<Function>(loader((name + (is_desktop ? "" : vendor)).c_str()));
    };
    if (offers("draw_buffers_indexed") || offers("viewport_array")) {
      load(Enablei, "glEnablei");
      load(Disablei, "glDisablei");
      load(IsEnabledi, "glIsEnabledi");
    }
    if (offers("draw_buffers_indexed")) load(ColorMaski, "glColorMaski");
    if (offers("viewport_array")) {
      load(GetFloati_v, "glGetFloati_v");
      load(ViewportIndexedfv, "glViewportIndexedfv");
      load(ScissorIndexedv, "glScissorIndexedv");
    }
    if (offers("polygon_mode")) load(PolygonMode, "glPolygonMode");
  }
}

bool Functions::has_extension(std::string_view name) const {
  return std::find(extensions_.begin(), extensions_.end(), name) != extensions_.end();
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

bool Functions::reports_resets() const {
  const bool is_robust = ES_VERSION_3_2 != 0 || KHR_robustness != 0 || ARB_robustness != 0 || EXT_robustness != 0;
  return is_robust && integer(GL_RESET_NOTIFICATION_STRATEGY) == GL_LOSE_CONTEXT_ON_RESET;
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
