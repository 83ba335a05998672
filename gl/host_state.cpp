#include "gl/host_state.h"

namespace fragflow::gl {
namespace {

// State of the compatibility profile that still applies to shaders.
constexpr GLenum kAlphaTest = 0x0BC0;
constexpr GLenum kPolygonStipple = 0x0B42;
constexpr GLenum kClampFragmentColor = 0x891B;

}  // namespace

// Depth and stencil tests are absent: they pass on framebuffers without those attachments. So is row alignment,
// which 16-byte texels always meet.
HostState::HostState(const Functions& gl)
    : gl_{gl},
      switches_{{GL_CULL_FACE},
                {GL_DITHER},
                {GL_RASTERIZER_DISCARD},
                {GL_SCISSOR_TEST, GL_TRUE},
                {GL_SAMPLE_ALPHA_TO_COVERAGE}},
      pixel_store_{{GL_PACK_ROW_LENGTH},    {GL_PACK_SKIP_PIXELS}, {GL_PACK_SKIP_ROWS},      {GL_UNPACK_ROW_LENGTH},
                   {GL_UNPACK_SKIP_PIXELS}, {GL_UNPACK_SKIP_ROWS}, {GL_UNPACK_IMAGE_HEIGHT}, {GL_UNPACK_SKIP_IMAGES}},
      draw_buffers_(gl.Enablei != nullptr ? gl.integer(GL_MAX_DRAW_BUFFERS) : 1) {
  if (!gl.is_desktop) return;
  // ES always encodes what it writes to an sRGB texture, so desktop GL is made to do the same.
  switches_.insert(switches_.end(), {{GL_COLOR_LOGIC_OP}, {GL_POLYGON_SMOOTH}, {GL_FRAMEBUFFER_SRGB, GL_TRUE}});
  const GLenum clip_distances = gl.integer(GL_MAX_CLIP_DISTANCES);
  for (GLenum n = 0; n < clip_distances; ++n) switches_.push_back({GL_CLIP_DISTANCE0 + n});
  pixel_store_.insert(pixel_store_.end(), {{GL_PACK_SWAP_BYTES}, {GL_UNPACK_SWAP_BYTES}});
  color_clamps_.push_back({GL_CLAMP_READ_COLOR, GL_FIXED_ONLY});
  if ((gl.integer(GL_CONTEXT_PROFILE_MASK) & GL_CONTEXT_COMPATIBILITY_PROFILE_BIT) != 0) {
    switches_.insert(switches_.end(), {{kAlphaTest}, {kPolygonStipple}});
    color_clamps_.push_back({kClampFragmentColor, GL_FIXED_ONLY});
  }
}

void HostState::set_switch(GLenum name, GLint on) const { (on != GL_FALSE ? gl_.Enable : gl_.Disable)(name); }

void HostState::save() {
  program_ = gl_.integer(GL_CURRENT_PROGRAM);
  vertex_array_ = gl_.integer(GL_VERTEX_ARRAY_BINDING);
  draw_framebuffer_ = gl_.integer(GL_DRAW_FRAMEBUFFER_BINDING);
  read_framebuffer_ = gl_.integer(GL_READ_FRAMEBUFFER_BINDING);
  pack_buffer_ = gl_.integer(GL_PIXEL_PACK_BUFFER_BINDING);
  unpack_buffer_ = gl_.integer(GL_PIXEL_UNPACK_BUFFER_BINDING);
  active_unit_ = gl_.integer(GL_ACTIVE_TEXTURE);
  gl_.GetIntegerv(GL_VIEWPORT, viewport_.data());
  gl_.GetIntegerv(GL_SCISSOR_BOX, scissor_.data());
  gl_.BindBuffer(GL_PIXEL_PACK_BUFFER, 0);
  gl_.BindBuffer(GL_PIXEL_UNPACK_BUFFER, 0);
  units_.clear();

  paused_feedback_ = gl_.PauseTransformFeedback != nullptr && gl_.integer(GL_TRANSFORM_FEEDBACK_ACTIVE) != 0 &&
                     gl_.integer(GL_TRANSFORM_FEEDBACK_PAUSED) == 0;
  if (paused_feedback_) gl_.PauseTransformFeedback();
  for (auto& [name, ours, theirs] : switches_) {
    theirs = gl_.IsEnabled(name);
    if (theirs != ours) set_switch(name, ours);
  }
  for (auto& [name, ours, theirs] : pixel_store_) {
    theirs = gl_.integer(name);
    if (theirs != ours) gl_.PixelStorei(name, ours);
  }
  for (auto& [name, ours, theirs] : color_clamps_) {
    theirs = gl_.integer(name);
    if (theirs != ours) gl_.ClampColor(name, ours);
  }
  save_draw_buffers();
  if (gl_.is_desktop) {
    polygon_mode_ = {};  // A core profile may give one value for both faces.
    gl_.GetIntegerv(GL_POLYGON_MODE, polygon_mode_.data());
    gl_.PolygonMode(GL_FRONT_AND_BACK, GL_FILL);
  }
}

void HostState::save_draw_buffers() {
  if (gl_.Enablei == nullptr) {
    draw_buffers_[0].blends = gl_.IsEnabled(GL_BLEND);
    gl_.GetBooleanv(GL_COLOR_WRITEMASK, draw_buffers_[0].mask.data());
  } else {
    for (GLuint n = 0; n < draw_buffers_.size(); ++n) {
      draw_buffers_[n].blends = gl_.IsEnabledi(GL_BLEND, n);
      gl_.GetBooleani_v(GL_COLOR_WRITEMASK, n, draw_buffers_[n].mask.data());
    }
  }
  gl_.Disable(GL_BLEND);
  gl_.ColorMask(GL_TRUE, GL_TRUE, GL_TRUE, GL_TRUE);
}

void HostState::restore_draw_buffers() const {
  const DrawBuffer& first = draw_buffers_[0];
  set_switch(GL_BLEND, first.blends);
  gl_.ColorMask(first.mask[0], first.mask[1], first.mask[2], first.mask[3]);
  for (GLuint n = 1; n < draw_buffers_.size(); ++n) {
    const auto& [blends, mask] = draw_buffers_[n];
    if (blends != first.blends) (blends != GL_FALSE ? gl_.Enablei : gl_.Disablei)(GL_BLEND, n);
    if (mask != first.mask) gl_.ColorMaski(n, mask[0], mask[1], mask[2], mask[3]);
  }
}

bool HostState::save_units(int count) {
  const int saved = static_cast<int>(units_.size());
  for (int unit = saved; unit < count; ++unit) {
    gl_.ActiveTexture(GL_TEXTURE0 + unit);
    units_.push_back({gl_.integer(GL_TEXTURE_BINDING_2D_ARRAY), gl_.integer(GL_TEXTURE_BINDING_2D),
                      gl_.integer(GL_SAMPLER_BINDING)});
    gl_.BindSampler(unit, 0);
  }
  return count > saved;
}

void HostState::restore() noexcept {
  for (GLuint unit = 0; unit < units_.size(); ++unit) {
    gl_.ActiveTexture(GL_TEXTURE0 + unit);
    gl_.BindTexture(GL_TEXTURE_2D_ARRAY, units_[unit].array_texture);
    gl_.BindTexture(GL_TEXTURE_2D, units_[unit].flat_texture);
    gl_.BindSampler(unit, units_[unit].sampler);
  }
  gl_.ActiveTexture(active_unit_);
  // A program that was deleted while in use went when ours replaced it.
  gl_.UseProgram(gl_.IsProgram(program_) == GL_TRUE ? program_ : 0);
  gl_.BindVertexArray(vertex_array_);
  gl_.BindFramebuffer(GL_DRAW_FRAMEBUFFER, draw_framebuffer_);
  gl_.BindFramebuffer(GL_READ_FRAMEBUFFER, read_framebuffer_);
  gl_.BindBuffer(GL_PIXEL_PACK_BUFFER, pack_buffer_);
  gl_.BindBuffer(GL_PIXEL_UNPACK_BUFFER, unpack_buffer_);
  gl_.Viewport(viewport_[0], viewport_[1], viewport_[2], viewport_[3]);
  gl_.Scissor(scissor_[0], scissor_[1], scissor_[2], scissor_[3]);

  for (const auto& [name, ours, theirs] : switches_) {
    if (theirs != ours) set_switch(name, theirs);
  }
  for (const auto& [name, ours, theirs] : pixel_store_) {
    if (theirs != ours) gl_.PixelStorei(name, theirs);
  }
  for (const auto& [name, ours, theirs] : color_clamps_) {
    if (theirs != ours) gl_.ClampColor(name, theirs);
  }
  restore_draw_buffers();
  if (gl_.is_desktop) {
    const auto [front, back] = polygon_mode_;
    gl_.PolygonMode(GL_FRONT_AND_BACK, front);
    if (back != 0 && back != front) gl_.PolygonMode(GL_BACK, back);
  }
  if (paused_feedback_) gl_.ResumeTransformFeedback();
}

}  // namespace fragflow::gl
