#pragma once

#include "fragflow/gpgpu_program.h"
#include "programs/tuning.h"

namespace fragflow {

/// The sum of each value's neighbours within `radius` on the last axis of `x`, which is viewed as [rows, channels].
/// The window's taps are shared out by `split`, and the output is [parts, rows, channels].
class ChannelWindowProgram final : public GPGPUProgram {
 public:
  ChannelWindowProgram(const Shape& view, int radius, Split split);
};

}  // namespace fragflow
