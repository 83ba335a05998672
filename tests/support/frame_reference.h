#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "fragflow/frames.h"
#include "tests/support/support.h"

// What a `FrameView` should give, worked out on the host one step at a time.

namespace fragflow::test {

using Point = std::array<double, 2>;

/// Seeded bytes `[height, width, channels]`.
struct BytePlane {
  BytePlane(int width, int height, int channels, unsigned seed) : values{{height, width, channels}} {
    std::minstd_rand random{seed};
    for (double& value : values.values) value = bytes.emplace_back(random() % 256);
  }

  Array values;
  std::vector<std::uint8_t> bytes;
};

/// A triangle filter around a point of a plane. With a radius of 1, it is bilinear interpolation.
inline double triangle_filtered(const Array& plane, const Point& at, int channel, const Point& radius = {1, 1}) {
  double sum = 0;
  double weights = 0;
  const auto weight = [&](int pixel, int axis) {
    return std::max(0.0, 1 - std::abs(pixel + 0.5 - at[axis]) / std::max(radius[axis], 1.0));
  };
  for (int y = 0; y < plane.shape[0]; ++y) {
    for (int x = 0; x < plane.shape[1] && weight(y, 1) > 0; ++x) {
      sum += weight(x, 0) * weight(y, 1) * plane.values[(y * plane.shape[1] + x) * plane.shape[2] + channel];
      weights += weight(x, 0) * weight(y, 1);
    }
  }
  return sum / weights;
}

struct ViewReference {
  /// A point of the view as fractions of the region, once that is flipped, turned and mirrored.
  Point fractions(const Point& point) const {
    const bool is_sideways = options.quarter_turns % 2 != 0;
    const Point size{is_sideways ? region.height : region.width, is_sideways ? region.width : region.height};
    const Point view{1.0 * options.size[1], 1.0 * options.size[0]};
    const auto [least, most] = std::minmax({view[0] / size[0], view[1] / size[1]});
    const double zoom = options.fit == FrameFit::letterbox ? least : most;
    const Point drawn = options.fit == FrameFit::stretch ? view : Point{size[0] * zoom, size[1] * zoom};
    return {(point[0] - (view[0] - drawn[0]) / 2) / drawn[0], (point[1] - (view[1] - drawn[1]) / 2) / drawn[1]};
  }

  Point to_frame(const Point& point) const {
    auto [u, v] = fractions(point);
    if (options.mirror) u = 1 - u;
    // A clockwise turn takes the bottom left corner to the top left.
    for (int turn = 0; turn < (options.quarter_turns % 4 + 4) % 4; ++turn) std::tie(u, v) = std::pair{v, 1 - u};
    if (options.flip) v = 1 - v;
    const double x = (u - 0.5) * region.width;
    const double y = (v - 0.5) * region.height;
    const double angle = region.radians;
    return {region.center_x + x * std::cos(angle) - y * std::sin(angle),
            region.center_y + x * std::sin(angle) + y * std::cos(angle)};
  }

  /// How far inside both the region and the frame a point of the view lies, in fractions of them.
  double depth_inside(const Point& point, const Shape& frame) const {
    const auto [u, v] = fractions(point);
    const auto [x, y] = to_frame(point);
    return std::min({u, 1 - u, v, 1 - v, x / frame[1], 1 - x / frame[1], y / frame[0], 1 - y / frame[0]});
  }

  /// `[1, height, width, channels]`. A pixel too near an edge to call takes its value from `drawn`.
  Array pixels(const Array& frame, double fill, const Array& drawn, const Point& radius = {1, 1}) const {
    Array expected{{1, options.size[0], options.size[1], frame.shape[2]}};
    for_each_index(expected.shape, [&](const std::vector<int>& at) {
      const Point point{at[2] + 0.5, at[1] + 0.5};
      const double depth = depth_inside(point, frame.shape);
      expected[at] = std::abs(depth) < 2e-3 ? drawn[at]
                     : depth < 0            ? fill
                                            : triangle_filtered(frame, to_frame(point), at[3], radius);
    });
    return expected;
  }

  FrameRegion region;
  FrameViewOptions options;
};

/// Leaves colours at 0 to 255.
inline PixelOptions as_bytes(std::string channels = "rgb") { return {std::move(channels), {{0}, {1}}}; }

inline Tensor pixels_of(const InputFrame& frame, const PixelOptions& options = as_bytes()) {
  return FrameView{frame, {.size = {frame.height(), frame.width()}}}.pixels(options);
}

}  // namespace fragflow::test
