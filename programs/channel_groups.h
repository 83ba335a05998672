#pragma once

#include <algorithm>

#include "base/shapes.h"
#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// How a convolution's channels fall into groups, each of which sees only its own.
///
/// The source's texels that share a group with a texel of the target are its band. Without groups, that is all of them.
struct ChannelGroups {
  int count = 1;
  /// The channels of one group in the tensor that is read, and in the one that is paired with it.
  int source = 0;
  int target = 0;

  /// Whether some texel holds channels of several groups.
  bool mix() const { return count > 1 && (source % 4 != 0 || target % 4 != 0); }

  /// The texels in the widest band.
  int band() const {
    int widest = 0;
    // A widest band is that of a texel in which a group starts, and the starts repeat after four groups.
    for (int group = 0; group < std::min(count, 4); ++group) {
      const int channel = group * target / 4 * 4;
      const int end = std::min((channel + 3) / target + 1, count);
      widest = std::max(widest, texels_for(end * source) - channel / target * source / 4);
    }
    return widest;
  }
};

/// It needs `$group`, the source's and the target's channels in a group, and `$mixes_groups`.
inline constexpr ShaderPiece kGroupCode = R"glsl(
// The group of each of a texel's channels. Those of padding lanes come after the last group.
ivec4 groups_of(int texel, int size) {
  ivec4 c = 4 * texel + ivec4(0, 1, 2, 3);
  if (!$mixes_groups) return ivec4(quotient(c.x, size));
  return ivec4(quotient(c.x, size), quotient(c.y, size), quotient(c.z, size), quotient(c.w, size));
}

// The band of a texel of the target, from x up to y, in a source with this many channels.
ivec2 band_of(int texel, int channels) {
  ivec4 groups = groups_of(texel, $group.y);
  return ivec2(groups.x * $group.x, min((groups.w + 1) * $group.x, channels) + 3) >> 2;
}
)glsl";

}  // namespace fragflow
