#pragma once

#include <array>

#include "programs/frame_geometry.h"

namespace fragflow {

/// Where a shader finds a frame's pixels.
struct PixelSource {
  enum class Place {
    textures,  ///< On the host samplers.
    external,  ///< On the first of them.
    bytes,     ///< In the program's last input, four to an int32. Rows have no padding.
  };

  Place place = Place::textures;
  /// `rgba` for an RGB texture or an external one.
  FrameFormat format = FrameFormat::rgba;
  YuvEncoding encoding{};
  bool is_srgb = false;
  std::array<float, 16> transform{};
  /// In bytes, each a multiple of four.
  std::array<int, 3> plane_starts{};
};

int planes_of(FrameFormat format);
/// The bytes of one pixel of a plane.
int pixel_bytes(FrameFormat format, int plane);

/// `PixelOptions`, checked and with a value for each channel.
struct PixelConversion {
  int channels = 3;
  /// As in `PixelTransfer`.
  std::array<int, 4> lanes{};
  std::array<float, 4> mean{};
  std::array<float, 4> deviation{1, 1, 1, 1};
  float fill = 0;
  bool channels_first = false;
  DType dtype = DType::float32;
  bool antialias = false;
};

Shape frame_pixels_shape(const FrameGeometry& geometry, const PixelConversion& conversion);

/// Crops, turns, resamples, converts and normalises a frame. Each plane is filtered at its own resolution, with a
/// triangle as wide as two of the view's pixels or, if that is more, two of its own, which is bilinear interpolation.
class FramePixelsProgram final : public GPGPUProgram {
 public:
  /// The most pixels on an axis that the filter reads. A wider one skips some.
  static constexpr int kMaxTaps = 50;

  FramePixelsProgram(const FrameGeometry& geometry, const PixelSource& source, const PixelConversion& conversion);
};

}  // namespace fragflow
