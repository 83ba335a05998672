#pragma once

#include "programs/channel_groups.h"
#include "programs/contraction.h"
#include "programs/window_walk.h"

namespace fragflow {

/// A convolution's walk, with its sum over channels split where that is too long or leaves the device idle.
struct ConvWalk {
  ConvWalk(const Conv3DInfo& conv, Direction direction, const Tuning& tuning, int group_count = 1);

  ChannelGroups groups;
  Split channels;
  WindowWalk walk;
  Sides sides;
};

/// y[b, o, m] = sum over k, c of x[b, o * stride + k * dilation - pad, c] * w[k, c, m]. It reads x and w.
/// With groups, c runs over the channels of m's group. Walked backward it is the adjoint, which reads dy and w.
/// It writes `walk.parts()` partial sums.
class ConvProgram final : public GPGPUProgram {
 public:
  explicit ConvProgram(const ConvWalk& conv);
};

}  // namespace fragflow
