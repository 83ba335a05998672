#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fragflow/interop.h"
#include "gl/egl.h"
#include "gl/functions.h"

namespace fragflow::test {

enum class HostApi { es, core, compatibility };

/// The kinds of context that the test run's EGL library offers: ANGLE has no desktop GL.
std::vector<HostApi> host_apis();

/// Plays an application: a headless context on the test run's device, current for as long as this lives.
class HostContext {
 public:
  /// With `partner`, the two share their textures, buffers and programs.
  explicit HostContext(HostApi api = HostApi::es, const HostContext* partner = nullptr);
  ~HostContext();
  HostContext(const HostContext&) = delete;
  HostContext& operator=(const HostContext&) = delete;

  const gl::Functions& gl() const { return *gl_; }
  GlLoader loader() const { return device_->loader(); }
  /// The test run's options, adopting this context.
  BackendOptions adopting() const;

  void make_current() const;
  void release() const;
  bool is_current() const;

  /// An RGBA texture from bytes or floats, with GL's default filters, which leave it incomplete.
  GlTexture texture(GLenum format, int width, int height, const void* pixels = nullptr) const;
  /// Its pixels from the first row on, as 0 to 255 or as floats.
  std::vector<double> read(const GlTexture& texture, GLenum type = GL_UNSIGNED_BYTE) const;
  /// How many objects of all kinds the context holds.
  int objects() const;

 private:
  std::unique_ptr<gl::EglContext> device_;
  EGLContext context_ = EGL_NO_CONTEXT;
  std::unique_ptr<gl::Functions> gl_;
};

}  // namespace fragflow::test
