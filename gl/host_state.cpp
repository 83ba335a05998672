#include "gl/host_state.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace fragflow::gl {
namespace {

// State of the compatibility profile that still applies to shaders.
constexpr GLenum kAlphaTest = 0x0BC0;
constexpr GLenum kPolygonStipple = 0x0B42;
constexpr GLenum kClampFragmentColor = 0x891B;
// State of extensions.
constexpr GLenum kPackReverseRowOrder = 0x93A4;
constexpr GLenum kPackInvert = 0x8758;
constexpr GLenum kQueryBuffer = 0x9192;
constexpr GLenum kQueryBufferBinding = 0x9193;
constexpr GLenum kBlackholeRender = 0x83FC;

}  // namespace

// Depth and stencil tests are absent: they pass on framebuffers without those attachments. So are row alignment, which
// 16-byte texels always meet, and clip control, under which each of our triangles still covers its area.
HostState::HostState(const Functions& gl)
    : gl_{gl},
      switches_{{GL_CULL_FACE}, {GL_DITHER}, {GL_RASTERIZER_DISCARD}, {GL_SAMPLE_ALPHA_TO_COVERAGE}},
      pixel_store_{{GL_PACK_ROW_LENGTH},    {GL_PACK_SKIP_PIXELS}, {GL_PACK_SKIP_ROWS},      {GL_UNPACK_ROW_LENGTH},
                   {GL_UNPACK_SKIP_PIXELS}, {GL_UNPACK_SKIP_ROWS}, {GL_UNPACK_IMAGE_HEIGHT}, {GL_UNPACK_SKIP_IMAGES}},
      draw_buffers_(gl.ColorMaski != nullptr ? gl.integer(GL_MAX_DRAW_BUFFERS) : 1),
      viewports_(gl.ViewportIndexedfv != nullptr ? gl.integer(GL_MAX_VIEWPORTS) : 1),
      buffers_{{GL_PIXEL_PACK_BUFFER, GL_PIXEL_PACK_BUFFER_BINDING},
               {GL_PIXEL_UNPACK_BUFFER, GL_PIXEL_UNPACK_BUFFER_BINDING}} {
  const auto offers = [&](std::initializer_list<std::string_view> names) {
    return std::any_of(names.begin(), names.end(), [&](std::string_view name) { return gl.has_extension(name); });
  };
  const bool is_legacy =
      gl.is_desktop && (gl.integer(GL_CONTEXT_PROFILE_MASK) & GL_CONTEXT_COMPATIBILITY_PROFILE_BIT) != 0;
  // Plain ES always encodes what it writes to an sRGB texture, so the others are made to do the same.
  if (gl.is_desktop || offers({"GL_EXT_sRGB_write_control"})) switches_.push_back({GL_FRAMEBUFFER_SRGB, GL_TRUE});
  if (gl.is_desktop || offers({"GL_ANGLE_logic_op"})) switches_.push_back({GL_COLOR_LOGIC_OP});
  if (gl.is_desktop || offers({"GL_EXT_clip_cull_distance", "GL_ANGLE_clip_cull_distance", "GL_APPLE_clip_distance"})) {
    const GLenum clip_distances = gl.integer(GL_MAX_CLIP_DISTANCES);
    for (GLenum n = 0; n < clip_distances; ++n) switches_.push_back({GL_CLIP_DISTANCE0 + n});
  }
  if (is_legacy || offers({"GL_QCOM_alpha_test"})) switches_.push_back({kAlphaTest});
  if (offers({"GL_INTEL_blackhole_render"})) switches_.push_back({kBlackholeRender});
  if (offers({"GL_ANGLE_pack_reverse_row_order"})) pixel_store_.push_back({kPackReverseRowOrder});
  if (offers({"GL_MESA_pack_invert"})) pixel_store_.push_back({kPackInvert});
  if (offers({"GL_ARB_query_buffer_object", "GL_AMD_query_buffer_object"})) {
    buffers_.push_back({kQueryBuffer, kQueryBufferBinding});
  }
  if (gl.is_desktop) {
    switches_.insert(switches_.end(), {{GL_POLYGON_SMOOTH}, {GL_PRIMITIVE_RESTART}});
    pixel_store_.insert(pixel_store_.end(), {{GL_PACK_SWAP_BYTES}, {GL_UNPACK_SWAP_BYTES}});
    color_clamps_.push_back({GL_CLAMP_READ_COLOR, GL_FIXED_ONLY});
  }
  if (is_legacy) {
    switches_.push_back({kPolygonStipple});
    color_clamps_.push_back({kClampFragmentColor, GL_FIXED_ONLY});
  }
}

void HostState::set_switch(GLenum name, GLint on) const { (on != GL_FALSE ? gl_.Enable : gl_.Disable)(name); }

void HostState::save() {
  program_ = gl_.integer(GL_CURRENT_PROGRAM);
  if (gl_.has_compute) pipeline_ = gl_.integer(GL_PROGRAM_PIPELINE_BINDING);
  vertex_array_ = gl_.integer(GL_VERTEX_ARRAY_BINDING);
  draw_framebuffer_ = gl_.integer(GL_DRAW_FRAMEBUFFER_BINDING);
  read_framebuffer_ = gl_.integer(GL_READ_FRAMEBUFFER_BINDING);
  active_unit_ = gl_.integer(GL_ACTIVE_TEXTURE);
  for (auto& [target, name, theirs] : buffers_) {
    theirs = gl_.integer(name);
    if (theirs != 0) gl_.BindBuffer(target, 0);
  }
  units_.clear();
  images_.clear();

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
  save_viewports();
  if (gl_.PolygonMode != nullptr) {
    polygon_mode_ = {};  // ES and a core profile may give one value for both faces.
    gl_.GetIntegerv(GL_POLYGON_MODE, polygon_mode_.data());
    gl_.PolygonMode(GL_FRONT_AND_BACK, GL_FILL);
  }
}

void HostState::save_draw_buffers() {
  if (draw_buffers_.size() == 1) {
    draw_buffers_[0].blends = gl_.IsEnabled(GL_BLEND);
    gl_.GetIntegerv(GL_COLOR_WRITEMASK, draw_buffers_[0].mask.data());
  } else {
    for (GLuint n = 0; n < draw_buffers_.size(); ++n) {
      draw_buffers_[n].blends = gl_.IsEnabledi(GL_BLEND, n);
      gl_.GetIntegeri_v(GL_COLOR_WRITEMASK, n, draw_buffers_[n].mask.data());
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

// Where there are several viewports, the plain calls set them all, and their corners may lie between pixels.
void HostState::save_viewports() {
  if (viewports_.size() == 1) {
    gl_.GetFloatv(GL_VIEWPORT, viewports_[0].area.data());
    gl_.GetIntegerv(GL_SCISSOR_BOX, viewports_[0].scissor.data());
    viewports_[0].is_scissored = gl_.IsEnabled(GL_SCISSOR_TEST);
  } else {
    for (GLuint n = 0; n < viewports_.size(); ++n) {
      gl_.GetFloati_v(GL_VIEWPORT, n, viewports_[n].area.data());
      gl_.GetIntegeri_v(GL_SCISSOR_BOX, n, viewports_[n].scissor.data());
      viewports_[n].is_scissored = gl_.IsEnabledi(GL_SCISSOR_TEST, n);
    }
  }
  gl_.Enable(GL_SCISSOR_TEST);
}

void HostState::restore_viewports() const {
  const Viewport& first = viewports_[0];
  std::array<GLint, 4> whole{};
  std::copy(first.area.begin(), first.area.end(), whole.begin());
  gl_.Viewport(whole[0], whole[1], whole[2], whole[3]);
  gl_.Scissor(first.scissor[0], first.scissor[1], first.scissor[2], first.scissor[3]);
  set_switch(GL_SCISSOR_TEST, first.is_scissored);
  if (viewports_.size() == 1) return;
  for (GLuint n = 0; n < viewports_.size(); ++n) {
    const auto& [area, scissor, is_scissored] = viewports_[n];
    if (!std::equal(area.begin(), area.end(), whole.begin())) gl_.ViewportIndexedfv(n, area.data());
    if (scissor != first.scissor) gl_.ScissorIndexedv(n, scissor.data());
    if (is_scissored != first.is_scissored) (is_scissored != GL_FALSE ? gl_.Enablei : gl_.Disablei)(GL_SCISSOR_TEST, n);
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

void HostState::save_images(int count) {
  for (auto unit = static_cast<GLuint>(images_.size()); std::cmp_less(unit, count); ++unit) {
    Image& image = images_.emplace_back();
    gl_.GetIntegeri_v(GL_IMAGE_BINDING_NAME, unit, &image.texture);
    gl_.GetIntegeri_v(GL_IMAGE_BINDING_LEVEL, unit, &image.level);
    gl_.GetBooleani_v(GL_IMAGE_BINDING_LAYERED, unit, &image.is_layered);
    gl_.GetIntegeri_v(GL_IMAGE_BINDING_LAYER, unit, &image.layer);
    gl_.GetIntegeri_v(GL_IMAGE_BINDING_ACCESS, unit, &image.access);
    gl_.GetIntegeri_v(GL_IMAGE_BINDING_FORMAT, unit, &image.format);
  }
}

void HostState::save_external_texture(int unit) {
  std::optional<GLint>& theirs = units_[unit].external_texture;
  if (!theirs) theirs = gl_.integer(GL_TEXTURE_BINDING_EXTERNAL_OES);
}

void HostState::restore() noexcept {
  for (GLuint unit = 0; const auto& [texture, level, is_layered, layer, access, format] : images_) {
    gl_.BindImageTexture(unit++, texture, level, is_layered, layer, access, format);
  }
  if (gl_.has_compute) gl_.BindProgramPipeline(pipeline_);
  for (GLuint unit = 0; unit < units_.size(); ++unit) {
    gl_.ActiveTexture(GL_TEXTURE0 + unit);
    gl_.BindTexture(GL_TEXTURE_2D_ARRAY, units_[unit].array_texture);
    gl_.BindTexture(GL_TEXTURE_2D, units_[unit].flat_texture);
    if (const auto external = units_[unit].external_texture) gl_.BindTexture(GL_TEXTURE_EXTERNAL_OES, *external);
    gl_.BindSampler(unit, units_[unit].sampler);
  }
  gl_.ActiveTexture(active_unit_);
  // A program that was deleted while in use went when ours replaced it.
  gl_.UseProgram(gl_.IsProgram(program_) == GL_TRUE ? program_ : 0);
  gl_.BindVertexArray(vertex_array_);
  gl_.BindFramebuffer(GL_DRAW_FRAMEBUFFER, draw_framebuffer_);
  gl_.BindFramebuffer(GL_READ_FRAMEBUFFER, read_framebuffer_);
  for (const auto& [target, name, theirs] : buffers_) {
    if (theirs != 0) gl_.BindBuffer(target, theirs);
  }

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
  restore_viewports();
  if (gl_.PolygonMode != nullptr) {
    const auto [front, back] = polygon_mode_;
    gl_.PolygonMode(GL_FRONT_AND_BACK, front);
    if (back != 0 && back != front) gl_.PolygonMode(GL_BACK, back);
  }
  if (paused_feedback_) gl_.ResumeTransformFeedback();
}

}  // namespace fragflow::gl
