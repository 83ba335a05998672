#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fragflow/interop.h"
#include "gl/functions.h"

namespace fragflow::test {

enum class HostApi { es, core, compatibility };

/// A context as an application's toolkit makes it: through EGL or WGL.
class HostToolkit {
 public:
  virtual ~HostToolkit() = default;
  virtual GlLoader loader() const = 0;
  virtual void set_current(bool is_current) const = 0;
  virtual bool is_current() const = 0;
};

// Each folder of tests/platform/ implements these two.

/// The kinds of context that the test run's driver offers.
std::vector<HostApi> host_apis();
std::unique_ptr<HostToolkit> open_toolkit(HostApi api, const HostToolkit* partner);

/// Plays an application: a headless context on the test run's device, current for as long as this lives.
class HostContext {
 public:
  /// With `partner`, the two share their textures, buffers and programs.
  explicit HostContext(HostApi api = HostApi::es, const HostContext* partner = nullptr);
  ~HostContext();
  HostContext(const HostContext&) = delete;
  HostContext& operator=(const HostContext&) = delete;

  const gl::Functions& gl() const { return *gl_; }
  GlLoader loader() const { return toolkit_->loader(); }
  /// The test run's options, adopting this context.
  BackendOptions adopting() const;

  void make_current() const { toolkit_->set_current(true); }
  void release() const { toolkit_->set_current(false); }
  bool is_current() const { return toolkit_->is_current(); }

  /// An RGBA texture from bytes or floats, with GL's default filters, which leave it incomplete.
  GlTexture texture(GLenum format, int width, int height, const void* pixels = nullptr) const;
  /// Its pixels from the first row on, as 0 to 255 or as floats.
  std::vector<double> read(const GlTexture& texture, GLenum type = GL_UNSIGNED_BYTE) const;
  /// How many objects of all kinds the context holds.
  int objects() const;

 private:
  std::unique_ptr<HostToolkit> toolkit_;
  std::unique_ptr<gl::Functions> gl_;
};

}  // namespace fragflow::test
