#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "gl/binary_cache.h"
#include "gl/context.h"
#include "gl/context_marker.h"
#include "gl/devices.h"
#include "gl/formats.h"
#include "gl/host_state.h"
#include "gl/objects.h"

namespace fragflow::gl {

/// What is bound, so that nothing is set twice. 0 stands for unknown: fragflow never needs object 0.
struct Bindings {
  GLuint program = 0;
  /// The program's, if it has one.
  GLuint pipeline = 0;
  GLuint framebuffer = 0;
  int active_unit = -1;
  std::array<GLuint, kMaxTextureUnits> textures{};
  /// Each with its access.
  std::array<std::pair<GLuint, GLenum>, kMaxImageUnits> images{};
  Area viewport{};
  Area scissor{};
};

/// One layer of a texture, as a framebuffer holds it.
struct Attachment {
  GLuint texture = 0;
  int layer = 0;

  bool operator==(const Attachment&) const = default;
};

/// What the files that implement `Context` share.
struct Context::State {
  State(const BackendOptions& options, ChosenDevice device);

  /// Makes one object with a `glGen` function.
  Handle generate(ObjectKind kind, PFNGLGENTEXTURESPROC gen);
  void delete_dropped() noexcept;

  /// Throws if the context was lost or a call has failed unnoticed. Either may have spoilt any tensor, so it is final.
  void check();
  /// Notes such a failure without throwing.
  void poll() noexcept;
  void throw_if_failed() const;
  /// Whether the calls since the last `check` ran out of memory, which spoils only their own result.
  bool ran_out_of_memory();
  /// The same for any error, after calls that the driver may refuse without harm.
  bool was_refused();
  /// Has `request` ask the driver for a texture's or buffer's memory. Throws `resource_exhausted` if it gets none.
  void allocate(std::string_view object, std::int64_t bytes, const std::function<void()>& request);

  /// Makes a unit the active one.
  void select_unit(int unit);
  void bind_texture(int unit, const Texture& texture);
  void bind_image(int unit, const Texture& texture, GLenum access);
  /// Binds a texture on the active unit, for calls that change it.
  void edit_texture(const Texture& texture);
  void bind_framebuffer(GLuint framebuffer);
  void bind_targets(std::span<const Target> targets);
  void bind_target(const Target& target);
  /// Binds `host_framebuffer`, with this texture attached.
  void attach_host_texture(GLuint name);
  void use_program(const Program& program);
  /// Limits draws and clears.
  void set_scissor(const Area& area);
  /// Sets a draw's program, inputs and uniforms.
  void prepare_program(const Draw& draw);
  /// Draws into the bound framebuffer.
  void run_program(const Draw& draw);
  void run_compute(const Draw& draw);

  /// Each vertex shader is compiled once.
  GLuint vertex_shader_for(const std::string& text);
  /// Makes `relay` from this vertex shader, if there is none yet.
  void open_relay(const std::string& vertex_text);
  /// Gives the shader, whose log is wanted if the program does not link.
  Handle start_link(GLuint program, const ProgramSource& source);
  void expect_linked(GLuint program, GLuint shader);
  /// Opens the disk cache, if the driver can give binaries and there is a cache folder.
  void open_binary_cache(const BackendOptions& options);
  bool load_binary(GLuint program, const std::string& text);
  void store_binary(GLuint program, const std::string& text);

  std::unique_ptr<platform::OwnContext> own;  ///< Null in an adopted context.
  std::string rejected_devices;
  Functions gl;
  std::optional<HostState> host;
  std::optional<ContextMarker> host_marker;
  Capabilities capabilities;
  std::optional<BinaryCache> binaries;
  Bindings bound;
  GLenum failure = GL_NO_ERROR;
  /// Whether a draw, a clear or a read-back has begun since the last barrier.
  bool used_framebuffer = false;

  DeletionQueue dropped;
  Handle vertex_array;
  std::map<std::string, Handle> vertex_shaders;
  /// The one vertex program that passes uniforms on to fragment shaders (`ProgramSource::relays_uniforms`).
  Handle relay;
  Handle host_framebuffer;
  Handle host_sampler;
  /// For draws into several textures, whose combinations are too many to keep a framebuffer for each.
  Handle mixed_framebuffer;
  std::array<Attachment, kMaxTargets> mixed_attachments{};
};

}  // namespace fragflow::gl
