#pragma once

#include <array>
#include <optional>

#include "fragflow/frames.h"
#include "fragflow/gpgpu_program.h"

// The map from a view's pixels to a frame's, and the programs that take a model's results along it. A point p of the
// view lies at
//   centre + rotation * orientation * ((p - view_size / 2) * scale)
// The shader works this out, since the region may be in a tensor.

namespace fragflow {

/// All sizes are a width and a height.
struct FrameGeometry {
  std::array<int, 2> frame_size{};
  std::array<int, 2> view_size{};
  /// Absent if the regions are the program's first input, `[regions, 5]`.
  std::optional<FrameRegion> region{};
  int regions = 1;
  bool flip = false;
  int quarter_turns = 0;
  bool mirror = false;
  FrameFit fit = FrameFit::stretch;

  /// Puts `Mapping mapping_of(int region)` in front of a program's GLSL, with the input and parameters that it needs.
  ProgramSpec added_to(ProgramSpec spec) const;
  /// No less than the frame's pixels for one of the view's, along either axis. For a region in a tensor, it is a guess.
  double largest_scale() const;
};

/// Maps the first two columns of `[regions, points, columns]`.
class FramePointsProgram final : public GPGPUProgram {
 public:
  FramePointsProgram(const FrameGeometry& geometry, const Shape& points);
};

/// Maps `[regions, boxes, 4]`.
class FrameBoxesProgram final : public GPGPUProgram {
 public:
  FrameBoxesProgram(const FrameGeometry& geometry, const Shape& boxes);
};

/// Resamples `[regions, height, width, channels]` to the frame's height and width.
class FrameMaskProgram final : public GPGPUProgram {
 public:
  FrameMaskProgram(const FrameGeometry& geometry, const Shape& mask);
};

}  // namespace fragflow
