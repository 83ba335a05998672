#pragma once

#include <cstdint>

#include "fragflow/backend_options.h"

namespace fragflow {

/// Every choice that depends on the device. None of them changes what a program computes.
struct Tuning {
  /// Texels per fragment in convolutions, pools and matrix products.
  int block = 1;
  /// Texels per fragment in elementwise programs and copies.
  int light_block = 1;
  /// The fragments that keep the device busy. A reduction with fewer outputs is split into partial results.
  int busy_fragments = 0;
  /// The fewest loop steps that are worth a partial result of their own.
  int min_split_steps = 0;
  /// The loop steps whose reads stay in a cache for the neighbouring fragments.
  int cached_steps = 256;
  /// The height of a texture over its width, roughly.
  int aspect = 1;
  /// Whether `texelFetch` is the faster way to read a texel, rather than `textureLod` at its centre.
  bool texel_fetch = false;
  /// Whether uniforms reach a fragment sooner through the vertex shader, as flat inputs.
  bool relays_uniforms = false;
  /// Whether neighbouring fragments share long sums (contraction.h). It needs a `dFdx` for each row of a 2 x 2 group,
  /// which GLSL does not promise, and pays only where a fetch costs far more than a register.
  bool pairs_fragments = false;
  /// The most work, in fragments times loop iterations times block, between two flushes.
  std::int64_t work_per_submission = 0;
};

Tuning tuning_for(const DeviceInfo& device);

/// The most steps that one fragment sums. It is well within `kLoopBudget`, to limit rounding error too.
inline constexpr int kMaxSummedSteps = 4096;

/// How a loop of some steps is shared out over partial results.
struct Split {
  int parts = 1;
  int steps_per_part = 0;
};

/// Splits `steps` so that a part has at most `max_steps`, and further while `fragments` would leave the device idle.
Split split_steps(const Tuning& tuning, std::int64_t fragments, int steps, int max_steps);

/// The same for a sum that reads `inputs` values into `outputs`. Parts are short enough for what they read to stay in a
/// cache, unless their results would then outgrow the inputs.
Split split_long_sum(const Tuning& tuning, std::int64_t fragments, int steps, std::int64_t outputs,
                     std::int64_t inputs);

/// The device's block, or a smaller one that covers an axis of this length.
int block_for(const Tuning& tuning, int length);

}  // namespace fragflow
