#include "base/errors.h"
#include "gl/state.h"

namespace fragflow::gl {
namespace {

/// What the framebuffer with a texture attached says of it.
struct AttachedFormat {
  GLint component_type = GL_NONE;
  GLint encoding = GL_NONE;
  GLint green_bits = 0;
  bool is_renderable = false;
};

AttachedFormat attached_format(const Functions& gl) {
  AttachedFormat format{.is_renderable = gl.CheckFramebufferStatus(GL_FRAMEBUFFER) == GL_FRAMEBUFFER_COMPLETE};
  const auto ask = [&](GLenum name, GLint& answer) {
    gl.GetFramebufferAttachmentParameteriv(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, name, &answer);
  };
  ask(GL_FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE, format.component_type);
  ask(GL_FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING, format.encoding);
  ask(GL_FRAMEBUFFER_ATTACHMENT_GREEN_SIZE, format.green_bits);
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

HostFormat Context::bind_host_texture(const HostTexture& texture) {
  State& state = *state_;
  const Functions& gl = state.gl;
  const auto [name, width, height, is_external, plane] = texture;
  if (!state.host)
    throw invalid_argument("the backend has a context of its own, expected BackendOptions::adopt_context");
  if (is_external && !gl.has_extension(kExternalExtension)) {
    throw unimplemented("{} cannot read an external texture: it lacks {}", capabilities().device.renderer,
                        kExternalExtension);
  }
  state.check();
  if (gl.IsTexture(name) == GL_FALSE) throw invalid_argument("{} names no texture in the adopted context", name);
  const int unit = kFirstHostUnit + plane;
  state.select_unit(unit);
  if (is_external) state.host->save_external_texture(unit);
  gl.BindTexture(is_external ? GL_TEXTURE_EXTERNAL_OES : GL_TEXTURE_2D, name);
  if (state.was_refused()) {
    throw invalid_argument("texture {} is no {}", name, is_external ? "GL_TEXTURE_EXTERNAL_OES" : "GL_TEXTURE_2D");
  }
  // The texture's own filters may leave it incomplete. These are those of every tensor, so the sampler can stay.
  if (state.host_sampler.id() == 0) {
    state.host_sampler = state.generate(ObjectKind::sampler, gl.GenSamplers);
    for (const auto& [parameter, value] : kSampling) gl.SamplerParameteri(state.host_sampler.id(), parameter, value);
  }
  gl.BindSampler(unit, state.host_sampler.id());
  if (is_external) return {};  // GL answers no question about it.

  check_bound_level(gl, name, width, height);
  state.attach_host_texture(name);
  const AttachedFormat format = attached_format(gl);
  state.attach_host_texture(0);  // An attachment would outlive the application's deleting it.
  state.was_refused();           // Formats that can only be sampled may have no answers.
  if (format.component_type == GL_INT || format.component_type == GL_UNSIGNED_INT) {
    throw invalid_argument("texture {} holds integers, expected a normalised, sRGB or float format", name);
  }
  return {format.encoding == GL_SRGB, format.is_renderable, format.green_bits > 0};
}

void Context::draw_to_host(const Draw& draw, unsigned name) {
  State& state = *state_;
  state.throw_if_failed();
  state.attach_host_texture(name);
  state.run_program(draw);
  state.attach_host_texture(0);
}

}  // namespace fragflow::gl
