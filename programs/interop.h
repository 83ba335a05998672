#pragma once

#include <array>
#include <string_view>

#include "fragflow/gpgpu_program.h"
#include "fragflow/interop.h"

namespace fragflow {

/// What both directions between a texture and a tensor have in common.
struct PixelTransfer {
  TextureRegion region;
  /// For each lane of the destination, its source: a lane, or one of the three below.
  std::array<int, 4> lanes{};
  static constexpr int kGrey = 4;
  static constexpr int kZero = 5;
  static constexpr int kOne = 6;
  float low = 0;
  float high = 1;
  bool flip = false;
  Interpolation interpolation = Interpolation::bilinear;
  bool is_srgb = false;
};

/// The lanes for a tensor with these channels, such as "bgr". Throws for a letter that stands for none.
std::array<int, 4> lanes_of_channels(std::string_view channels);

/// Defines `vec4 reorder(vec4)`, by `$lanes`.
extern const ShaderPiece kReorderLanes;
/// Defines `vec4 srgb_as_stored(vec4)`. Sampling decodes sRGB, so encoding again gives back the stored bytes.
extern const ShaderPiece kSrgbAsStored;

/// Resamples the texture on the first host sampler into `[height, width, channels]`.
class FromPixelsProgram final : public GPGPUProgram {
 public:
  FromPixelsProgram(const PixelTransfer& transfer, const GlTexture& texture, const Shape& image);
};

/// Resamples `[height, width, channels]` to the pixel that is being drawn, for a target that is not a tensor.
class DrawProgram final : public GPGPUProgram {
 public:
  DrawProgram(const PixelTransfer& transfer, const Shape& image);
};

}  // namespace fragflow
