#pragma once

#include <array>
#include <optional>
#include <vector>

#include "gl/functions.h"

namespace fragflow::gl {

/// The application's state in an adopted context: everything that fragflow changes, or that would change its results.
class HostState {
 public:
  explicit HostState(const Functions& gl);

  /// Saves the state, and sets what fragflow never touches again to neutral values.
  void save();
  /// Saves the bindings of the texture units below `count`, on first use: there are many, and few are used.
  /// Says whether that changed the active unit.
  bool save_units(int count);
  /// The same for image units.
  void save_images(int count);
  /// The same for the external texture of one unit, which is active and saved.
  void save_external_texture(int unit);
  void restore() noexcept;

 private:
  /// A value that fragflow needs, and what the application had.
  struct Setting {
    GLenum name;
    GLint ours = 0;
    GLint theirs = 0;
  };
  struct DrawBuffer {
    GLboolean blends = GL_FALSE;
    std::array<GLint, 4> mask{};
  };
  struct Viewport {
    std::array<GLfloat, 4> area{};
    std::array<GLint, 4> scissor{};
    GLboolean is_scissored = GL_FALSE;
  };
  /// A buffer that would take the place of host memory.
  struct BufferBinding {
    GLenum target;
    GLenum name;
    GLint theirs = 0;
  };
  struct Unit {
    GLint array_texture;
    GLint flat_texture;
    GLint sampler;
    std::optional<GLint> external_texture{};
  };
  struct Image {
    GLint texture;
    GLint level;
    GLboolean is_layered;
    GLint layer;
    GLint access;
    GLint format;
  };

  void save_draw_buffers();
  void restore_draw_buffers() const;
  void save_viewports();
  void restore_viewports() const;
  void set_switch(GLenum name, GLint on) const;

  const Functions& gl_;
  std::vector<Setting> switches_;
  std::vector<Setting> pixel_store_;
  std::vector<Setting> color_clamps_;
  std::vector<DrawBuffer> draw_buffers_;
  std::vector<Unit> units_;
  std::vector<Image> images_;
  std::vector<Viewport> viewports_;
  std::vector<BufferBinding> buffers_;
  std::array<GLint, 2> polygon_mode_{};
  GLint program_ = 0;
  GLint pipeline_ = 0;
  GLint vertex_array_ = 0;
  GLint draw_framebuffer_ = 0;
  GLint read_framebuffer_ = 0;
  GLint active_unit_ = 0;
  bool paused_feedback_ = false;
};

}  // namespace fragflow::gl
