#pragma once

#include <vector>

#include "base/errors.h"
#include "fragflow/frames.h"
#include "programs/frame_pixels.h"
#include "runtime/core/recorder.h"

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

/// A model that is being traced would keep the pixels of the moment as a constant.
inline void expect_untraced_frame() {
  if (tracing().recorder != nullptr)
    throw invalid_argument("a frame is read while a model is traced, expected its pixels as an input of the model");
}

}  // namespace fragflow
