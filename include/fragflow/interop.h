/// @file
/// Moving pictures between tensors and an application's textures, and reading back without waiting.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fragflow/backend.h"
#include "fragflow/image.h"

namespace fragflow {
struct ReadbackState;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A `GL_TEXTURE_2D` of the adopted context, in a normalised, sRGB or float format. Only its level 0 is used, and its
/// values count as they are stored: sRGB is neither decoded nor encoded.
struct GlTexture {
  unsigned name = 0;  ///< From `glGenTextures`.
  int width = 0;      ///< OpenGL ES 3.0 cannot ask a texture its size.
  int height = 0;     ///< Both are checked where GL can.
};

/// A rectangle of a texture's pixels, as for `glViewport`.
struct TextureRegion {
  int x = 0;       ///< The first column.
  int y = 0;       ///< The first row.
  int width = 0;   ///< The number of columns.
  int height = 0;  ///< The number of rows.
};

/// Options of `from_texture`.
struct FromTextureOptions {
  std::optional<Extent2> size{};          ///< The tensor's height and width. By default, those of the region.
  std::optional<TextureRegion> region{};  ///< What to crop to. By default, the whole texture.
  std::string channels = "rgb";           ///< The last axis: 1 to 4 of `r`, `g`, `b`, `a` and `y` (grey).
  float low = 0;                          ///< What the texture's 0 becomes.
  float high = 1;                         ///< What its 1 becomes.
  bool flip = false;                      ///< Starts from the region's last row, the top of a frame that GL rendered.
  Interpolation interpolation = Interpolation::bilinear;  ///< How to resize. The outer edges coincide.
};

/// Reads a texture into a float32 `[height, width, channels]`, on the GPU.
Tensor from_texture(const Backend& backend, const GlTexture& texture, const FromTextureOptions& options = {});

/// Options of `to_texture`.
struct ToTextureOptions {
  std::optional<TextureRegion> region{};  ///< What the image is stretched over. By default, the whole texture.
  /// What the last axis holds; by default `y`, `ya`, `rgb` or `rgba`. A missing colour is 0, and missing alpha is 1.
  std::string channels{};
  float low = 0;                                          ///< The value that becomes the texture's 0.
  float high = 1;                                         ///< The value that becomes its 1.
  bool flip = false;                                      ///< Puts the image's first row in the region's last.
  Interpolation interpolation = Interpolation::bilinear;  ///< How to resize. The outer edges coincide.
};

/// Draws `[height, width]`, `[height, width, channels]` or a batch of one into a texture, on the GPU.
void to_texture(const Tensor& image, const GlTexture& texture, const ToTextureOptions& options = {});

/// A tensor's values on their way to the host. Copies refer to the same transfer, and may be dropped on any thread.
class Readback {
 public:
  /// Queues the transfer behind the work so far, without waiting for either.
  explicit Readback(const Tensor& tensor);

  /// Whether the values have arrived. It never waits.
  bool ready() const;
  /// As `Tensor::to_vector`. Before `ready` it waits for the transfer, and never for work that was queued after it.
  template <Element T = float>
  std::vector<T> to_vector() const {
    return source().to_vector<T>();
  }
  /// As `Tensor::item`, with the same waiting.
  template <Element T = float>
  T item() const {
    return source().item<T>();
  }

 private:
  const Tensor& source() const;

  std::shared_ptr<const ReadbackState> state_;
};

}  // namespace fragflow
FRAGFLOW_API_END
