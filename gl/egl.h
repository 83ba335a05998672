#pragma once

// Otherwise it would include the window system's header.
#define EGL_NO_PLATFORM_SPECIFIC_TYPES
#include <glad/egl.h>

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "fragflow/backend_options.h"
#include "platform/contexts.h"
#include "platform/libraries.h"

namespace fragflow::gl {

/// An EGL library, opened at run time. glad's own EGL table is global, and a process may use several libraries.
/// It is never closed, nor are its displays terminated: both are shared with the rest of the process.
struct Egl {
  /// An empty path opens the system's.
  explicit Egl(std::filesystem::path library_path);

  /// With `EGL_NO_DISPLAY`, it looks among the client extensions.
  bool has_extension(EGLDisplay display, std::string_view name) const;
  /// Finds the GL functions of an initialised display, core ones included.
  GlLoader loader(EGLDisplay display) const;
  /// `attributes` ends in `EGL_NONE`. Throws if the library has no function for it.
  EGLDisplay platform_display(EGLenum platform, void* native, const std::vector<EGLint>& attributes) const;

  std::filesystem::path path;
  platform::SharedLibrary library;
  PFNEGLBINDAPIPROC BindAPI;
  PFNEGLCHOOSECONFIGPROC ChooseConfig;
  PFNEGLCREATECONTEXTPROC CreateContext;
  PFNEGLCREATEPBUFFERSURFACEPROC CreatePbufferSurface;
  PFNEGLDESTROYCONTEXTPROC DestroyContext;
  PFNEGLDESTROYSURFACEPROC DestroySurface;
  PFNEGLGETCURRENTCONTEXTPROC GetCurrentContext;
  PFNEGLGETCURRENTDISPLAYPROC GetCurrentDisplay;
  PFNEGLGETCURRENTSURFACEPROC GetCurrentSurface;
  PFNEGLGETDISPLAYPROC GetDisplay;
  PFNEGLGETERRORPROC GetError;
  PFNEGLGETPROCADDRESSPROC GetProcAddress;
  PFNEGLINITIALIZEPROC Initialize;
  PFNEGLMAKECURRENTPROC MakeCurrent;
  PFNEGLQUERYAPIPROC QueryAPI;
  PFNEGLQUERYSTRINGPROC QueryString;
  // Of EGL 1.5 and extensions. They may be null, and those of an extension that is not listed may be anything.
  PFNEGLGETPLATFORMDISPLAYPROC GetPlatformDisplay;
  PFNEGLGETPLATFORMDISPLAYEXTPROC GetPlatformDisplayEXT;
  PFNEGLQUERYDEVICESEXTPROC QueryDevicesEXT;
  PFNEGLQUERYDEVICESTRINGEXTPROC QueryDeviceStringEXT;
};

/// Whether a list of names with spaces between them, which may be null, holds `name`.
bool lists_extension(const char* list, std::string_view name);

/// A headless ES 3.0 context of our own.
class EglContext final : public platform::OwnContext {
 public:
  /// The display must be initialised.
  EglContext(const Egl& egl, EGLDisplay display);
  ~EglContext() override;

  const Egl& egl() const { return egl_; }
  EGLDisplay display() const { return display_; }
  GlLoader loader() const override { return egl_.loader(display_); }
  void make_current() override;
  void restore_previous() noexcept override;

 private:
  struct Binding {
    EGLDisplay display = EGL_NO_DISPLAY;
    EGLSurface draw = EGL_NO_SURFACE;
    EGLSurface read = EGL_NO_SURFACE;
    EGLContext context = EGL_NO_CONTEXT;
    std::function<void()> resume_native{};
  };

  Egl egl_;
  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
  EGLSurface surface_ = EGL_NO_SURFACE;
  Binding previous_;
};

}  // namespace fragflow::gl
