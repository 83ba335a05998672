#pragma once

#include <glad/egl.h>

#include <filesystem>
#include <memory>
#include <string_view>

#include "fragflow/backend_options.h"
#include "gl/glx.h"

namespace fragflow::gl {

/// An EGL library, opened at run time. glad's own EGL table is global, and a process may use several libraries.
/// It is never closed, nor are its displays terminated: both are shared with the rest of the process.
struct Egl {
  /// An empty path opens the system's.
  explicit Egl(const std::filesystem::path& library);

  /// With `EGL_NO_DISPLAY`, it looks among the client extensions.
  bool has_extension(EGLDisplay display, std::string_view name) const;
  GlLoader loader() const;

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
  // Extensions, which may be null.
  PFNEGLGETPLATFORMDISPLAYEXTPROC GetPlatformDisplayEXT;
  PFNEGLQUERYDEVICESEXTPROC QueryDevicesEXT;
  PFNEGLQUERYDEVICESTRINGEXTPROC QueryDeviceStringEXT;
};

/// Whether a list of names with spaces between them, which may be null, holds `name`.
bool lists_extension(const char* list, std::string_view name);

/// A headless ES 3.0 context of our own.
class EglContext {
 public:
  EglContext(const Egl& egl, EGLDisplay display);
  ~EglContext();
  EglContext(const EglContext&) = delete;
  EglContext& operator=(const EglContext&) = delete;

  const Egl& egl() const { return egl_; }
  EGLDisplay display() const { return display_; }

  /// Makes it current on this thread, and remembers what was.
  void make_current();
  /// Puts that back. A context that stayed current could not be used from another thread.
  void restore_previous() noexcept;

  /// Both, around a block.
  class Current {
   public:
    explicit Current(EglContext& context) : context_{context} { context.make_current(); }
    ~Current() { context_.restore_previous(); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    EglContext& context_;
  };

 private:
  struct Binding {
    EGLDisplay display = EGL_NO_DISPLAY;
    EGLSurface draw = EGL_NO_SURFACE;
    EGLSurface read = EGL_NO_SURFACE;
    EGLContext context = EGL_NO_CONTEXT;
    std::optional<SuspendedGlx> glx{};
  };

  Egl egl_;
  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
  EGLSurface surface_ = EGL_NO_SURFACE;
  Binding previous_;
};

}  // namespace fragflow::gl
