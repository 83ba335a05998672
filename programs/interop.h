#pragma once

#include <array>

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

/// Resamples the `GL_TEXTURE_2D` on unit 0 into `[height, width, channels]`. It has no inputs, which leaves it the
/// unit.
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
