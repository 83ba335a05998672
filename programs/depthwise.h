#pragma once

#include "programs/window_walk.h"

// Each program writes one or more partial sums.

namespace fragflow {

/// y[b, o, c] = sum over k of x[b, o * stride + k * dilation - pad, c / multiplier] * w[k, c]. It reads x and w.
class DepthwiseConv2DProgram final : public GPGPUProgram {
 public:
  DepthwiseConv2DProgram(const Conv3DInfo& conv, const Tuning& tuning);
};

/// dx[b, p, c] = sum over c's channels m, and the windows o that cover p with tap k, of dy[b, o, m] * w[k, m].
/// It reads dy and w.
class DepthwiseConv2DDerInputProgram final : public GPGPUProgram {
 public:
  /// With more, a grouped `ConvProgram` does better, as it can split the sum.
  static constexpr int kMaxMultiplier = 8;

  DepthwiseConv2DDerInputProgram(const Conv3DInfo& conv, const Tuning& tuning);
};

/// Adds to a program, for a texel of the output:
///   int source_texel(int texel)        the one texel of the input that its channels come from
///   vec4 spread(vec4 v, int texel)     their values in that
ProgramSpec with_multiplier(ProgramSpec spec, const Conv3DInfo& conv);

}  // namespace fragflow
