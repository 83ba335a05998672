#include "gl/egl.h"

#include <string>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/paths.h"
#include "platform/process.h"

namespace fragflow::gl {
namespace {

platform::SharedLibrary open_egl_library(const std::filesystem::path& path) {
  platform::refuse_forked_child();
  return platform::SharedLibrary::open_egl(path);
}

/// Whether a display has an extension, or EGL 1.5, which took it in.
bool has_egl_1_5_or(const Egl& egl, EGLDisplay display, std::string_view extension) {
  const char* version = egl.QueryString(display, EGL_VERSION);
  return (version != nullptr && std::string_view{version} >= "1.5") || egl.has_extension(display, extension);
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

Egl::Egl(std::filesystem::path library_path) : path{std::move(library_path)}, library{open_egl_library(path)} {
  const auto core = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(library.find(name));
    if (function != nullptr) return;
    throw device_error("{} is no EGL library: it lacks {}", path.empty() ? "libEGL" : to_utf8(path), name);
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
  GetPlatformDisplay = reinterpret_cast<PFNEGLGETPLATFORMDISPLAYPROC>(library.find("eglGetPlatformDisplay"));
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

GlLoader Egl::loader(EGLDisplay display) const {
  if (has_egl_1_5_or(*this, display, "EGL_KHR_get_all_proc_addresses") ||
      has_extension(EGL_NO_DISPLAY, "EGL_KHR_client_get_all_proc_addresses")) {
    return GetProcAddress;
  }
  // Then it gives only extensions, and for a core function null or any pointer. Some drivers are one library for both.
  return [egl = library, gles = platform::SharedLibrary::open_gles(path),
          find_extension = GetProcAddress](const char* name) {
    platform::SharedLibrary::Function found = egl.find(name);
    if (found == nullptr) found = gles.find(name);
    return found != nullptr ? found : find_extension(name);
  };
}

EGLDisplay Egl::platform_display(EGLenum platform, void* native, const std::vector<EGLint>& attributes) const {
  if (GetPlatformDisplayEXT != nullptr && has_extension(EGL_NO_DISPLAY, "EGL_EXT_platform_base")) {
    return GetPlatformDisplayEXT(platform, native, attributes.data());
  }
  if (GetPlatformDisplay == nullptr) throw device_error("it needs EGL 1.5 or EGL_EXT_platform_base");
  return GetPlatformDisplay(platform, native, std::vector<EGLAttrib>(attributes.begin(), attributes.end()).data());
}

bool lists_extension(const char* list, std::string_view name) {
  return list != nullptr && fmt::format(" {} ", list).find(fmt::format(" {} ", name)) != std::string::npos;
}

EglContext::EglContext(const Egl& egl, EGLDisplay display) : egl_{egl}, display_{display} {
  const bool needs_surface = !egl.has_extension(display, "EGL_KHR_surfaceless_context");
  // Plain EGL 1.4 has no bit for ES 3.
  const EGLint api = has_egl_1_5_or(egl, display, "EGL_KHR_create_context") ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_ES2_BIT;
  const EGLint wanted[] = {EGL_RENDERABLE_TYPE, api, EGL_SURFACE_TYPE, needs_surface ? EGL_PBUFFER_BIT : 0, EGL_NONE};
  EGLConfig config = nullptr;
  EGLint found = 0;
  egl.ChooseConfig(display, wanted, &config, 1, &found);
  if (found == 0) throw device_error("it does not support OpenGL ES 3.0");
  context_ = create_es3_context(egl, display, config);
  const EGLint one_pixel[] = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
  if (needs_surface) surface_ = egl.CreatePbufferSurface(display, config, one_pixel);
}

EglContext::~EglContext() {
  if (!platform::may_release_to_driver()) return;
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
  std::function<void()>& resume_native = previous_.resume_native;
  if (platform::egl_displaces_native_context()) resume_native = platform::suspend_native_context();
  if (bind()) return;
  const EGLint error = egl_.GetError();
  // On X11, most applications have a GLX context.
  if (error == EGL_BAD_ACCESS && !resume_native) resume_native = platform::suspend_native_context();
  if (resume_native && bind()) return;
  if (resume_native) resume_native();
  throw device_error("the GL context was lost (EGL error {:#x}); make a new backend", error);
}

void EglContext::restore_previous() noexcept {
  if (egl_.MakeCurrent(previous_.display, previous_.draw, previous_.read, previous_.context) == EGL_FALSE) {
    egl_.MakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  }
  if (previous_.resume_native) previous_.resume_native();
}

}  // namespace fragflow::gl
