#pragma once

#include "programs/resize.h"
#include "programs/window_walk.h"

// Resizing by a separable filter, an axis at a time: each pixel is the weighted mean of the source's pixels around it.

namespace fragflow {

/// The filters of `tf.image.resize`. All but `bicubic` expect half-pixel centres.
struct ResampleFilter {
  enum class Kind {
    /// That of ResizeBicubic, at positions rounded to 1/1024. With half-pixel centres it is Keys' cubic over the pixels
    /// that exist; otherwise a sharper one, with the edges repeated.
    bicubic,
    /// The share of each source pixel that the output pixel covers.
    area,
    triangle,
    keys_cubic,
    mitchell_cubic,
    lanczos3,
    lanczos5,
    gaussian,
  };

  Kind kind = Kind::bicubic;
  /// Whether the filter widens as an axis shrinks. `bicubic` never does, and `area` always.
  bool antialias = false;
};

/// The sum of the weights of each pixel of the resized axis: `[length, 1]`.
class ResampleTotalsProgram final : public GPGPUProgram {
 public:
  ResampleTotalsProgram(const ResizedAxis& axis, const ResampleFilter& filter);
};

/// Resizes axis 1 of `[outer, pixels, rows, channels]`. It reads x and the totals. Backward it is the adjoint.
class ResampleProgram final : public GPGPUProgram {
 public:
  ResampleProgram(const Shape& x, const ResizedAxis& axis, const ResampleFilter& filter, Direction direction);
};

}  // namespace fragflow
