#include <algorithm>

#include "base/errors.h"
#include "gl/state.h"

namespace fragflow::gl {
namespace {

void enable_draw_buffers(const Functions& gl, int count) {
  std::array<GLenum, kMaxTargets> buffers{};
  for (int n = 0; n < count; ++n) buffers[n] = GL_COLOR_ATTACHMENT0 + n;
  gl.DrawBuffers(count, buffers.data());
}

}  // namespace

void Context::State::select_unit(int unit) {
  if (host && host->save_units(unit + 1)) bound.active_unit = unit;
  if (std::exchange(bound.active_unit, unit) != unit) gl.ActiveTexture(GL_TEXTURE0 + unit);
}

void Context::State::bind_texture(int unit, const Texture& texture) {
  if (std::exchange(bound.textures[unit], texture.handle.id()) == texture.handle.id()) return;
  select_unit(unit);
  gl.BindTexture(GL_TEXTURE_2D_ARRAY, texture.handle.id());
}

void Context::State::bind_image(int unit, const Texture& texture, GLenum access) {
  const std::pair image{texture.handle.id(), access};
  if (std::exchange(bound.images[unit], image) == image) return;
  if (host) host->save_images(unit + 1);
  gl.BindImageTexture(unit, image.first, 0, GL_TRUE, 0, access, enums_of(texture.spec.format).internal);
}

void Context::State::edit_texture(const Texture& texture) {
  select_unit(0);
  bind_texture(0, texture);
}

void Context::State::use_program(const Program& program) {
  if (std::exchange(bound.program, program.handle.id()) == program.handle.id()) return;
  const bool had_pipeline = std::exchange(bound.pipeline, program.pipeline.id()) != 0;
  if (bound.pipeline == 0) return gl.UseProgram(program.handle.id());
  // A program in use comes before any pipeline.
  if (!had_pipeline) gl.UseProgram(0);
  gl.BindProgramPipeline(bound.pipeline);
}

void Context::State::set_scissor(const Area& area) {
  if (std::exchange(bound.scissor, area) != area) gl.Scissor(area.x, area.y, area.width, area.height);
}

void Context::State::bind_framebuffer(GLuint framebuffer) {
  used_framebuffer = true;
  if (std::exchange(bound.framebuffer, framebuffer) != framebuffer) gl.BindFramebuffer(GL_FRAMEBUFFER, framebuffer);
}

void Context::State::bind_target(const Target& target) {
  const Texture& texture = *target.texture;
  for (const auto& [first_layer, layers, handle] : texture.framebuffers) {
    if (first_layer == target.first_layer && layers == target.layers) return bind_framebuffer(handle.id());
  }
  Handle handle = generate(ObjectKind::framebuffer, gl.GenFramebuffers);
  bind_framebuffer(handle.id());
  for (int n = 0; n < target.layers; ++n) {
    gl.FramebufferTextureLayer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0 + n, texture.handle.id(), 0,
                               target.first_layer + n);
  }
  enable_draw_buffers(gl, target.layers);
  if (const GLenum status = gl.CheckFramebufferStatus(GL_FRAMEBUFFER); status != GL_FRAMEBUFFER_COMPLETE) {
    check();
    throw device_error("the driver cannot draw to {} layers of a {} x {} texture (framebuffer status {:#x})",
                       target.layers, texture.spec.width, texture.spec.height, status);
  }
  texture.framebuffers.push_back({target.first_layer, target.layers, std::move(handle)});
}

void Context::State::bind_targets(std::span<const Target> targets) {
  if (targets.size() == 1) return bind_target(targets[0]);
  std::array<Attachment, kMaxTargets> wanted{};
  int count = 0;
  for (const auto& [texture, first_layer, layers] : targets) {
    for (int n = 0; n < layers; ++n) wanted.at(count++) = {texture->handle.id(), first_layer + n};
  }
  if (mixed_framebuffer.id() == 0) mixed_framebuffer = generate(ObjectKind::framebuffer, gl.GenFramebuffers);
  bind_framebuffer(mixed_framebuffer.id());
  const auto attached = std::count_if(mixed_attachments.begin(), mixed_attachments.end(),
                                      [](const Attachment& attachment) { return attachment.texture != 0; });
  for (int n = 0; n < kMaxTargets; ++n) {
    if (std::exchange(mixed_attachments[n], wanted[n]) == wanted[n]) continue;
    gl.FramebufferTextureLayer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0 + n, wanted[n].texture, 0, wanted[n].layer);
  }
  if (attached != count) enable_draw_buffers(gl, count);
}

}  // namespace fragflow::gl
