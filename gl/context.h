#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/backend_options.h"
#include "fragflow/gpgpu_program.h"
#include "gl/program_source.h"

namespace fragflow::gl {

/// What a texel's four values are stored as.
enum class Format {
  float32,     ///< RGBA32F.
  float16,     ///< RGBA16F. It uploads and downloads as 32-bit floats.
  int32,       ///< RGBA32I.
  float_bits,  ///< RGBA32UI holding floats' bits, for devices that cannot render to RGBA32F.
};

/// The size and format of a `TEXTURE_2D_ARRAY`.
struct TextureSpec {
  Format format = Format::float32;
  int width = 0;
  int height = 0;
  int layers = 0;

  std::int64_t bytes() const { return std::int64_t{width} * height * layers * (format == Format::float16 ? 8 : 16); }
  auto operator<=>(const TextureSpec&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

struct Capabilities {
  /// Its limits are already lowered by the options, and its precision is settled.
  DeviceInfo device;
  bool renders_float32 = false;
  /// Whether shaders are GLSL 3.30 core rather than ES 3.00.
  bool is_desktop = false;
  /// Whether it is ES 3.1 or GL 4.3: compute shaders, images, and programs of one stage.
  bool has_compute = false;
  /// The most images of one shader.
  int compute_images = 0;
  int fragment_images = 0;
  /// Whether the driver says when the GPU was reset.
  bool reports_resets = false;
  bool compiles_in_parallel = false;
  int max_viewport = 0;
  /// The most bytes of one texture or buffer, where the driver does not survive being asked for more.
  std::int64_t max_allocation = std::numeric_limits<std::int64_t>::max();
};

/// GL objects. They may be dropped on any thread, in or out of a scope, but not after their context.
class Texture;
class Program;
/// A texture's texels on their way to the host.
class Download;
/// A point in the stream of commands.
class Fence;

/// One of the application's textures, and where a shader reads it.
struct HostTexture {
  unsigned name = 0;
  int width = 0;
  int height = 0;
  /// Whether it is a `GL_TEXTURE_EXTERNAL_OES`, and not a `GL_TEXTURE_2D`.
  bool is_external = false;
  /// Which of `kHostSamplers` reads it.
  int plane = 0;
};

/// What matters about one of the application's textures.
struct HostFormat {
  bool is_srgb = false;
  bool is_renderable = false;
  bool has_green = false;
};

/// Neighbouring layers of a texture, one for each of a shader's outputs.
struct Target {
  const Texture* texture = nullptr;
  int first_layer = 0;
  int layers = 1;
};

/// A rectangle of texels. For a compute shader, `height` groups.
struct Area {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  bool operator==(const Area&) const = default;
};

/// One run of a program over an area of its targets, which all have the same width and height.
struct Draw {
  Program* program = nullptr;
  /// One for each of the program's inputs.
  std::span<const Texture* const> inputs;
  /// One for each of the program's uniforms. The types and lengths are the same at every draw.
  std::span<const ShaderValue> uniforms;
  std::span<const Target> targets;
  Area area{};
};

/// A GL context, our own or the application's. All calls except `settle` come between `enter` and `leave`.
class Context {
 public:
  explicit Context(const BackendOptions& options);
  ~Context();

  const Capabilities& capabilities() const;

  /// Makes our context current, or saves the state of an adopted one, and deletes the objects dropped meanwhile.
  /// The caller serialises scopes and does not nest them.
  void enter();
  /// Restores what the application had.
  void leave() noexcept;

  /// Throws `resource_exhausted` if the driver has no memory for it, or allows none so large.
  std::shared_ptr<Texture> create_texture(const TextureSpec& spec);
  /// Writes or reads `rows` whole rows of a layer, at 16 bytes a texel. Reading waits for the GPU.
  void upload(const Texture& texture, int layer, int first_row, int rows, const void* texels);
  void download(const Texture& texture, int layer, int first_row, int rows, void* texels);
  /// Queues the reading of `rows[layer]` rows of each layer, without waiting.
  std::shared_ptr<Download> start_download(const Texture& texture, int first_row, std::span<const int> rows);
  bool has_arrived(const Download& download);
  /// Waits for that reading alone.
  void download(const Download& download, int layer, void* texels);
  /// Fills every layer with NaN, or an integer texture with a large odd pattern.
  void poison(const Texture& texture);

  /// Starts to compile and link, or loads from the disk cache.
  std::shared_ptr<Program> start_linking(ProgramSource source);
  /// What a program that is not finished is being compiled from. Null if it came from the disk cache.
  static const ProgramSource* source_in_work(const Program& program);
  /// Whether the driver says that `finish_linking` would wait. Not every driver can.
  bool is_still_linking(const Program& program) const;
  /// Waits for a program, once. A shader that does not compile throws `invalid_argument` with the driver's log.
  void finish_linking(Program& program);
  void draw(const Draw& draw);
  /// Draws, waits, and says whether any fragment was not discarded.
  bool any_fragment_survives(const Draw& draw);

  /// Checks one of the application's textures, and binds it for its sampler until the scope ends.
  HostFormat bind_host_texture(const HostTexture& texture);
  /// Draws into one of them, in place of the draw's targets.
  void draw_to_host(const Draw& draw, unsigned name);

  /// Flushes, and marks the work so far.
  std::shared_ptr<Fence> insert_fence();
  /// Whether the GPU has done that work. It never waits.
  bool has_passed(const Fence& fence);
  /// Ends a submission, so that no single one outlasts the GPU's watchdog.
  void flush();
  /// Waits for the GPU. Like `download`, throws if the context was lost or a GL call has failed.
  void finish();
  /// Waits for the GPU outside a scope, if the context is our own and still works.
  void settle() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fragflow::gl
