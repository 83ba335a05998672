#include "tests/support/host_context.h"

#include "gl/devices.h"
#include "tests/support/support.h"

namespace fragflow::test {

std::vector<HostApi> host_apis() {
  if (gl::Egl{options().egl_library}.has_extension(EGL_NO_DISPLAY, "EGL_ANGLE_platform_angle")) return {HostApi::es};
  return {HostApi::es, HostApi::core, HostApi::compatibility};
}

HostContext::HostContext(HostApi api, const HostContext* partner)
    : device_{gl::open_device(gl::Egl{options().egl_library}, options().device).context} {
  const gl::Egl& egl = device_->egl();
  const bool is_es = api == HostApi::es;
  const EGLint wanted[] = {EGL_RENDERABLE_TYPE, is_es ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_BIT, EGL_SURFACE_TYPE, 0,
                           EGL_NONE};
  EGLConfig config = nullptr;
  EGLint found = 0;
  egl.ChooseConfig(device_->display(), wanted, &config, 1, &found);
  const EGLint profile =
      api == HostApi::core ? EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT : EGL_CONTEXT_OPENGL_COMPATIBILITY_PROFILE_BIT;
  const EGLint es[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
  const EGLint desktop[] = {
      EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, EGL_CONTEXT_OPENGL_PROFILE_MASK, profile, EGL_NONE};
  egl.BindAPI(is_es ? EGL_OPENGL_ES_API : EGL_OPENGL_API);
  context_ = egl.CreateContext(device_->display(), config, partner != nullptr ? partner->context_ : EGL_NO_CONTEXT,
                               is_es ? es : desktop);
  REQUIRE(context_ != EGL_NO_CONTEXT);
  make_current();
  gl_ = std::make_unique<gl::Functions>(loader());
}

HostContext::~HostContext() {
  release();
  device_->egl().DestroyContext(device_->display(), context_);
  device_->egl().BindAPI(EGL_OPENGL_ES_API);
}

BackendOptions HostContext::adopting() const {
  BackendOptions adopted = options();
  adopted.device.clear();
  adopted.egl_library.clear();
  adopted.adopt_context = loader();
  if (gl_->is_desktop) adopted.dump_shaders.clear();  // What is dumped is held to GLSL ES.
  return adopted;
}

void HostContext::make_current() const {
  device_->egl().MakeCurrent(device_->display(), EGL_NO_SURFACE, EGL_NO_SURFACE, context_);
}

void HostContext::release() const {
  device_->egl().MakeCurrent(device_->display(), EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
}

bool HostContext::is_current() const { return device_->egl().GetCurrentContext() == context_; }

GlTexture HostContext::texture(GLenum format, int width, int height, const void* pixels) const {
  GlTexture made{.width = width, .height = height};
  const bool is_float = format == GL_RGBA32F || format == GL_RGBA16F;
  gl_->GenTextures(1, &made.name);
  gl_->BindTexture(GL_TEXTURE_2D, made.name);
  gl_->TexImage2D(GL_TEXTURE_2D, 0, format, width, height, 0, format == GL_RGBA8UI ? GL_RGBA_INTEGER : GL_RGBA,
                  is_float ? GL_FLOAT : GL_UNSIGNED_BYTE, pixels);
  return made;
}

std::vector<double> HostContext::read(const GlTexture& texture, GLenum type) const {
  GLuint framebuffer = 0;
  gl_->GenFramebuffers(1, &framebuffer);
  gl_->BindFramebuffer(GL_READ_FRAMEBUFFER, framebuffer);
  gl_->FramebufferTexture2D(GL_READ_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture.name, 0);
  const auto read_as = [&]<typename T>(T) {
    std::vector<T> values(std::size_t{4} * texture.width * texture.height);
    gl_->ReadPixels(0, 0, texture.width, texture.height, GL_RGBA, type, values.data());
    return std::vector<double>(values.begin(), values.end());
  };
  std::vector<double> values = type == GL_FLOAT ? read_as(float{}) : read_as(std::uint8_t{});
  gl_->DeleteFramebuffers(1, &framebuffer);
  return values;
}

int HostContext::objects() const {
  constexpr GLuint kNamesToTry = 1 << 14;
  int count = 0;
  for (const auto exists : {gl_->IsTexture, gl_->IsFramebuffer, gl_->IsBuffer, gl_->IsProgram, gl_->IsShader,
                            gl_->IsSampler, gl_->IsVertexArray, gl_->IsQuery}) {
    for (GLuint name = 1; name < kNamesToTry; ++name) count += exists(name);
  }
  return count;
}

}  // namespace fragflow::test
