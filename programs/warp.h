#pragma once

#include "fragflow/gpgpu_program.h"
#include "fragflow/sampling.h"

// Warps and crops first work out a point for each output pixel, and then share the programs that read images there.
// Points are int32 `[batch, height, width, 4]`: the image, or -1 for none, then the bits of the floats y and x.

namespace fragflow {

/// The points of boxes `[count, 4]` in the images `box_indices`.
class CropAndResizeProgram final : public GPGPUProgram {
 public:
  CropAndResizeProgram(const Shape& images, int count, const Extent2& size, Interpolation interpolation);
};

/// The points of projective transforms `[1 or batch, 8]`.
class TransformProgram final : public GPGPUProgram {
 public:
  TransformProgram(const Shape& images, const Extent2& size, Interpolation interpolation, FillMode fill_mode);
};

/// Reads images at points. What lies outside has the values of a third input, `[channels]`.
class SampleImageProgram final : public GPGPUProgram {
 public:
  SampleImageProgram(const Shape& images, const Shape& points, Interpolation interpolation);
};

/// For the four pixels around each point, `[points, 4]`: as int32 their indices among all pixels, or -1 for those
/// that take no part, and as float32 their weights.
class SampleTapsProgram final : public GPGPUProgram {
 public:
  SampleTapsProgram(const Shape& images, int points, DType dtype);
};

}  // namespace fragflow
