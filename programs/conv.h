#pragma once

#include "programs/channel_groups.h"
#include "programs/window_walk.h"

// Each program writes `walk.parts()` partial sums.

namespace fragflow {

/// A convolution's walk, with its sum over channels split where that is too long or leaves the device idle.
struct ConvWalk {
  ConvWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning, int group_count = 1);

  ChannelGroups groups;
  Split channels;
  WindowWalk walk;
};

/// y[b, o, m] = sum over k, c of x[b, o * stride + k * dilation - pad, c] * w[k, c, m]. It reads x and w.
/// With groups, c runs over the channels of m's group. Walked backward it is the adjoint, which reads dy and w.
class ConvProgram final : public GPGPUProgram {
 public:
  explicit ConvProgram(const ConvWalk& conv);
};

/// y[b, o, c] = sum over k of x[b, o * stride + k * dilation - pad, c / multiplier] * w[k, c]. It reads x and w.
class DepthwiseConv2DProgram final : public GPGPUProgram {
 public:
  explicit DepthwiseConv2DProgram(const WindowWalk& forward);
};

/// dx[b, p, c] = sum over the windows o that cover p, with tap k, of dy[b, o, c] * w[k, c]. It reads dy and w.
class DepthwiseConv2DDerInputProgram final : public GPGPUProgram {
 public:
  explicit DepthwiseConv2DDerInputProgram(const WindowWalk& backward);
};

}  // namespace fragflow
