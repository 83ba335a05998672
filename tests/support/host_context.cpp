#include "tests/support/host_context.h"

#include "tests/support/support.h"

namespace fragflow::test {

HostContext::HostContext(HostApi api, const HostContext* partner)
    : toolkit_{open_toolkit(api, partner != nullptr ? partner->toolkit_.get() : nullptr)} {
  make_current();
  gl_ = std::make_unique<gl::Functions>(loader());
}

HostContext::~HostContext() { release(); }

BackendOptions HostContext::adopting() const {
  BackendOptions adopted = options();
  adopted.device.clear();
  adopted.egl_library.clear();
  adopted.adopt_context = loader();
  if (gl_->is_desktop) adopted.dump_shaders.clear();  // What is dumped is held to GLSL ES.
  return adopted;
}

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
