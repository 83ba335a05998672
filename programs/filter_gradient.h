#pragma once

#include "programs/channel_groups.h"
#include "programs/window_walk.h"

// A filter's gradient has few values, each a sum over every output pixel. Each program here writes partial sums, over
// some lines and columns each: its output is `[parts, taps, ...]` under another shape.

namespace fragflow {

/// dw[k, c, m] = sum over b, o of x[b, o * stride + k * dilation - pad, c] * dy[b, o, m], for images and volumes.
/// It reads x and dy. The output's c runs over the whole texels of the widest band, from the start of m's own.
class Conv3DDerFilterProgram final : public GPGPUProgram {
 public:
  Conv3DDerFilterProgram(const Conv3DInfo& conv, const ChannelGroups& groups, const Tuning& tuning);
};

/// Takes the filter's own channels out of the summed bands of a `Conv3DDerFilterProgram`.
class FilterFromBandsProgram final : public GPGPUProgram {
 public:
  FilterFromBandsProgram(int taps, const ChannelGroups& groups);
};

/// dw[k, c] = sum over b, o of x[b, o * stride + k * dilation - pad, c / multiplier] * dy[b, o, c].
/// It reads x and dy.
class DepthwiseConv2DDerFilterProgram final : public GPGPUProgram {
 public:
  DepthwiseConv2DDerFilterProgram(const Conv3DInfo& conv, const Tuning& tuning);
};

/// dw[k, c] = the sum of dy over the windows that tap k won. It reads the winners and dy.
class Dilation2DBackpropFilterProgram final : public GPGPUProgram {
 public:
  Dilation2DBackpropFilterProgram(const Conv3DInfo& conv, const Tuning& tuning);
};

}  // namespace fragflow
