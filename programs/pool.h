#pragma once

#include "programs/window_walk.h"

// Programs that take a walk write `walk.parts()` partial results. A winner is the tap, in row-major order, of a
// window's first maximum, or the largest int for a window that lies wholly in padding.

namespace fragflow {

enum class PoolResult {
  max,
  winner,
  /// The winner among cells that equal a further input, the maximum. The least over all parts is the window's winner.
  winner_given_max,
};

/// The maximum of each window of an image or volume, or where it lies. It reads x. NaN beats every number.
class Pool3DProgram final : public GPGPUProgram {
 public:
  Pool3DProgram(const WindowWalk& forward, PoolResult result);
};

/// The same for `x + w`. It reads x and w.
class Dilation2DProgram final : public GPGPUProgram {
 public:
  Dilation2DProgram(const WindowWalk& forward, PoolResult result);
};

/// dx[p] = the sum of dy over the windows that p won. It reads dy and the winners.
class MaxPool3DBackpropProgram final : public GPGPUProgram {
 public:
  explicit MaxPool3DBackpropProgram(const WindowWalk& backward);
};

/// The mean of each window's cells that lie inside the input. It reads x.
class AvgPoolProgram final : public GPGPUProgram {
 public:
  explicit AvgPoolProgram(const WindowWalk& forward);
};

/// dx[p] = the sum of dy / count over the windows that cover p, for images and volumes. It reads dy.
class AvgPool2DBackpropProgram final : public GPGPUProgram {
 public:
  explicit AvgPool2DBackpropProgram(const WindowWalk& backward);
};

enum class WinnerIndex {
  in_batch,   ///< Row-major in the input.
  in_image,   ///< The same within one batch item.
  in_filter,  ///< Row-major in a `[taps, channels]` filter.
};

/// Turns winners into indices, with -1 for none. It reads the winners.
class WinnerIndexProgram final : public GPGPUProgram {
 public:
  WinnerIndexProgram(const Conv3DInfo& pool, WinnerIndex kind);
};

/// y[i] = x[indices[i]], row-major, or 0 for an index of -1. It reads x and the indices.
class PickProgram final : public GPGPUProgram {
 public:
  PickProgram(const Shape& x_shape, const Shape& indices_shape);
};

}  // namespace fragflow
