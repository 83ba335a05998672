#include "gl/egl.h"

#include <dlfcn.h>

#include <string>
#include <vector>

#include "base/errors.h"

namespace fragflow::gl {
namespace {

void* open_egl_library(const std::filesystem::path& library) {
  void* handle = dlopen(library.empty() ? "libEGL.so.1" : library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle != nullptr) return handle;
  if (!library.empty()) throw device_error("cannot load the EGL library: {}", dlerror());
  throw device_error(
      "no EGL on this system ({}). Install a GPU driver, or Debian's libegl1, libgles2 and libgl1-mesa-dri", dlerror());
}

EGLContext create_es3_context(const Egl& egl, EGLDisplay display, EGLConfig config) {
  std::vector<EGLint> attributes{EGL_CONTEXT_CLIENT_VERSION, 3};
  // Without this strategy a GPU reset goes unreported, and a killed draw looks like a result.
  if (egl.has_extension(display, "EGL_EXT_create_context_robustness")) {
    attributes.insert(attributes.end(),
                      {EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT, EGL_LOSE_CONTEXT_ON_RESET_EXT});
  }
  // EGL_KHR_context_flush_control would save a flush at the end of each scope. But with several such contexts in one
  // thread, NVIDIA's driver 580 gives wrong results and crashes.

  const EGLenum application_api = egl.QueryAPI();
  egl.BindAPI(EGL_OPENGL_ES_API);
  EGLContext context = EGL_NO_CONTEXT;
  // Drivers list extensions that they then refuse, so give up one wish after another.
  for (auto size = attributes.size(); size >= 2 && context == EGL_NO_CONTEXT; size -= 2) {
    attributes.resize(size);
    attributes.push_back(EGL_NONE);
    context = egl.CreateContext(display, config, EGL_NO_CONTEXT, attributes.data());
  }
  const EGLint error = egl.GetError();
  egl.BindAPI(application_api);
  if (context == EGL_NO_CONTEXT) throw device_error("it gives no OpenGL ES 3.0 context (EGL error {:#x})", error);
  return context;
}

}  // namespace

Egl::Egl(const std::filesystem::path& library) {
  void* handle = open_egl_library(library);
  const auto core = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr) throw device_error("{} is no EGL library: it lacks {}", library.string(), name);
  };
  core(GetProcAddress, "eglGetProcAddress");
  core(BindAPI, "eglBindAPI");
  core(ChooseConfig, "eglChooseConfig");
  core(CreateContext, "eglCreateContext");
  core(CreatePbufferSurface, "eglCreatePbufferSurface");
  core(DestroyContext, "eglDestroyContext");
  core(DestroySurface, "eglDestroySurface");
  core(GetCurrentContext, "eglGetCurrentContext");
  core(GetCurrentDisplay, "eglGetCurrentDisplay");
  core(GetCurrentSurface, "eglGetCurrentSurface");
  core(GetDisplay, "eglGetDisplay");
  core(GetError, "eglGetError");
  core(Initialize, "eglInitialize");
  core(MakeCurrent, "eglMakeCurrent");
  core(QueryAPI, "eglQueryAPI");
  core(QueryString, "eglQueryString");
  const auto extension = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(GetProcAddress(name));
  };
  extension(GetPlatformDisplayEXT, "eglGetPlatformDisplayEXT");
  extension(QueryDevicesEXT, "eglQueryDevicesEXT");
  extension(QueryDeviceStringEXT, "eglQueryDeviceStringEXT");
}

bool Egl::has_extension(EGLDisplay display, std::string_view name) const {
  return lists_extension(QueryString(display, EGL_EXTENSIONS), name);
}

GlLoader Egl::loader() const { return GetProcAddress; }

bool lists_extension(const char* list, std::string_view name) {
  return list != nullptr && fmt::format(" {} ", list).find(fmt::format(" {} ", name)) != std::string::npos;
}

EglContext::EglContext(const Egl& egl, EGLDisplay display) : egl_{egl}, display_{display} {
  if (display == EGL_NO_DISPLAY || egl.Initialize(display, nullptr, nullptr) == EGL_FALSE) {
    throw device_error("its display does not open (EGL error {:#x})", egl.GetError());
  }
  const bool needs_surface = !egl.has_extension(display, "EGL_KHR_surfaceless_context");
  const EGLint wanted[] = {EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT, EGL_SURFACE_TYPE,
                           needs_surface ? EGL_PBUFFER_BIT : 0, EGL_NONE};
  EGLConfig config = nullptr;
  EGLint found = 0;
  egl.ChooseConfig(display, wanted, &config, 1, &found);
  if (found == 0) throw device_error("it does not support OpenGL ES 3.0");
  context_ = create_es3_context(egl, display, config);
  const EGLint one_pixel[] = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
  if (needs_surface) surface_ = egl.CreatePbufferSurface(display, config, one_pixel);
}

EglContext::~EglContext() {
  if (surface_ != EGL_NO_SURFACE) egl_.DestroySurface(display_, surface_);
  egl_.DestroyContext(display_, context_);
}

void EglContext::make_current() {
  previous_ = {.display = display_, .context = egl_.GetCurrentContext()};
  if (previous_.context != EGL_NO_CONTEXT) {
    previous_.display = egl_.GetCurrentDisplay();
    previous_.draw = egl_.GetCurrentSurface(EGL_DRAW);
    previous_.read = egl_.GetCurrentSurface(EGL_READ);
  }
  const auto bind = [&] { return egl_.MakeCurrent(display_, surface_, surface_, context_) == EGL_TRUE; };
  if (bind()) return;
  const EGLint error = egl_.GetError();
  if (error == EGL_BAD_ACCESS) previous_.glx = SuspendedGlx::suspend();
  if (previous_.glx && bind()) return;
  if (previous_.glx) previous_.glx->resume();
  throw device_error("the GL context was lost (EGL error {:#x}); make a new backend", error);
}

void EglContext::restore_previous() noexcept {
  if (egl_.MakeCurrent(previous_.display, previous_.draw, previous_.read, previous_.context) == EGL_FALSE) {
    egl_.MakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  }
  if (previous_.glx) previous_.glx->resume();
}

}  // namespace fragflow::gl
