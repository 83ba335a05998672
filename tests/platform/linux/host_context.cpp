#include "tests/support/host_context.h"

#include "tests/platform/linux/egl_context.h"

namespace fragflow::test {
namespace {

class EglToolkit final : public HostToolkit {
 public:
  EglToolkit(HostApi api, const EglToolkit* partner) {
    const bool is_es = api == HostApi::es;
    const EGLint wanted[] = {EGL_RENDERABLE_TYPE, is_es ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_BIT, EGL_SURFACE_TYPE, 0,
                             EGL_NONE};
    EGLConfig config = nullptr;
    EGLint found = 0;
    egl_.ChooseConfig(device_->display(), wanted, &config, 1, &found);
    const EGLint profile =
        api == HostApi::core ? EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT : EGL_CONTEXT_OPENGL_COMPATIBILITY_PROFILE_BIT;
    const EGLint es[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    const EGLint desktop[] = {
        EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, EGL_CONTEXT_OPENGL_PROFILE_MASK, profile, EGL_NONE};
    egl_.BindAPI(is_es ? EGL_OPENGL_ES_API : EGL_OPENGL_API);
    context_ = egl_.CreateContext(device_->display(), config, partner != nullptr ? partner->context_ : EGL_NO_CONTEXT,
                                  is_es ? es : desktop);
    REQUIRE(context_ != EGL_NO_CONTEXT);
  }
  ~EglToolkit() override {
    egl_.DestroyContext(device_->display(), context_);
    egl_.BindAPI(EGL_OPENGL_ES_API);
  }

  GlLoader loader() const override { return device_->loader(); }
  void set_current(bool is_current) const override {
    egl_.MakeCurrent(device_->display(), EGL_NO_SURFACE, EGL_NO_SURFACE, is_current ? context_ : EGL_NO_CONTEXT);
  }
  bool is_current() const override { return egl_.GetCurrentContext() == context_; }

 private:
  std::unique_ptr<gl::EglContext> device_ = open_egl_context();
  const gl::Egl& egl_ = device_->egl();
  EGLContext context_ = EGL_NO_CONTEXT;
};

}  // namespace

// ANGLE has no desktop GL.
std::vector<HostApi> host_apis() {
  if (gl::Egl{options().egl_library}.has_extension(EGL_NO_DISPLAY, "EGL_ANGLE_platform_angle")) return {HostApi::es};
  return {HostApi::es, HostApi::core, HostApi::compatibility};
}

std::unique_ptr<HostToolkit> open_toolkit(HostApi api, const HostToolkit* partner) {
  return std::make_unique<EglToolkit>(api, static_cast<const EglToolkit*>(partner));
}

}  // namespace fragflow::test
