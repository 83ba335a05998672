#include "base/errors.h"
#include "gl/state.h"

namespace fragflow::gl {
namespace {

/// What the framebuffer with a texture attached says of it.
struct AttachedFormat {
  GLint component_type = GL_NONE;
  GLint encoding = GL_NONE;
  bool is_renderable = false;
};

AttachedFormat attached_format(const Functions& gl) {
  AttachedFormat format{.is_renderable = gl.CheckFramebufferStatus(GL_FRAMEBUFFER) == GL_FRAMEBUFFER_COMPLETE};
  gl.GetFramebufferAttachmentParameteriv(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE,
                                         &format.component_type);
  gl.GetFramebufferAttachmentParameteriv(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING,
                                         &format.encoding);
  return format;
}

void check_bound_level(const Functions& gl, GLuint name, int width, int height) {
  GLint base_level = 0;
  gl.GetTexParameteriv(GL_TEXTURE_2D, GL_TEXTURE_BASE_LEVEL, &base_level);
  if (base_level != 0) throw invalid_argument("texture {} has base level {}, expected 0", name, base_level);
  if (gl.GetTexLevelParameteriv == nullptr) return;
  GLint real_width = 0;
  GLint real_height = 0;
  gl.GetTexLevelParameteriv(GL_TEXTURE_2D, 0, GL_TEXTURE_WIDTH, &real_width);
  gl.GetTexLevelParameteriv(GL_TEXTURE_2D, 0, GL_TEXTURE_HEIGHT, &real_height);
  if (real_width != width || real_height != height) {
    throw invalid_argument("texture {} is {} x {}, but is given as {} x {}", name, real_width, real_height, width,
                           height);
  }
}

}  // namespace

void Context::State::attach_host_texture(GLuint name) {
  if (host_framebuffer.id() == 0) host_framebuffer = generate(ObjectKind::framebuffer, gl.GenFramebuffers);
  bind_framebuffer(host_framebuffer.id());
  gl.FramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, name, 0);
}

HostFormat Context::bind_host_texture(unsigned name, int width, int height) {
  State& state = *state_;
  const Functions& gl = state.gl;
  if (!state.host)
    throw invalid_argument("the backend has a context of its own, expected BackendOptions::adopt_context");
  state.check();
  if (gl.IsTexture(name) == GL_FALSE) throw invalid_argument("{} names no texture in the adopted context", name);
  state.select_unit(0);
  gl.BindTexture(GL_TEXTURE_2D, name);
  if (state.was_refused()) throw invalid_argument("texture {} is no GL_TEXTURE_2D", name);
  check_bound_level(gl, name, width, height);

  state.attach_host_texture(name);
  const AttachedFormat format = attached_format(gl);
  state.attach_host_texture(0);  // An attachment would outlive the application's deleting it.
  state.was_refused();           // Formats that can only be sampled may have no answers.
  if (format.component_type == GL_INT || format.component_type == GL_UNSIGNED_INT) {
    throw invalid_argument("texture {} holds integers, expected a normalised, sRGB or float format", name);
  }

  // The texture's own filters may leave it incomplete. These are those of every tensor, so the sampler can stay.
  if (state.host_sampler.id() == 0) {
    state.host_sampler = state.generate(ObjectKind::sampler, gl.GenSamplers);
    for (const auto& [parameter, value] : kSampling) gl.SamplerParameteri(state.host_sampler.id(), parameter, value);
  }
  gl.BindSampler(0, state.host_sampler.id());
  return {.is_srgb = format.encoding == GL_SRGB, .is_renderable = format.is_renderable};
}

void Context::draw_to_host(const Draw& draw, unsigned name) {
  State& state = *state_;
  state.throw_if_failed();
  state.attach_host_texture(name);
  state.run_program(draw);
  state.attach_host_texture(0);
}

}  // namespace fragflow::gl
