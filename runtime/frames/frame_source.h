#pragma once

#include <vector>

#include "fragflow/frames.h"
#include "programs/frame_pixels.h"

namespace fragflow {

/// What an `InputFrame` refers to.
struct FrameSource {
  Backend backend;
  int width = 0;
  int height = 0;
  PixelSource pixels{};
  /// One for each plane, or else the bytes of all.
  std::vector<GlTexture> textures{};
  Tensor bytes{};

  /// Checks the textures and binds them until the scope ends. Gives `pixels`, with what GL says of them.
  PixelSource bind() const;
};

}  // namespace fragflow
