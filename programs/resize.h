#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// Where the pixels of a resized axis lie in the source: pixel `i` at `(i + centre) * scale - centre`, in float32 as
/// in TensorFlow, since the nearest pixel can depend on the rounding.
struct ResizedAxis {
  ResizedAxis(int size, int length, bool align_corners, bool half_pixel_centers);

  int size;    ///< In the source.
  int length;  ///< In the output.
  float scale;
  float centre;
  bool aligned;
};

/// The geometry of a resize of NHWC images.
struct ResizeInfo {
  int batch;
  ResizedAxis y;
  ResizedAxis x;
  int channels;

  Shape out_shape() const { return {batch, y.length, x.length, channels}; }
};

/// Linear interpolation. When enlarging, the texels of a block share the few columns that they lie between.
class ResizeBilinearProgram final : public GPGPUProgram {
 public:
  ResizeBilinearProgram(const ResizeInfo& resize, int block);
};

/// Copies the nearest pixel.
class ResizeNearestNeighborProgram final : public GPGPUProgram {
 public:
  ResizeNearestNeighborProgram(const ResizeInfo& resize, DType dtype, int block);
};

/// The adjoint of either resize along one axis, from `[outer, length, rows, channels]` to partial sums
/// `[parts, outer, size, rows, channels]`. There is one part unless a pixel is enlarged many thousand times.
class ResizeBackpropProgram final : public GPGPUProgram {
 public:
  ResizeBackpropProgram(const Shape& dy, const ResizedAxis& axis, bool nearest);
};

}  // namespace fragflow
