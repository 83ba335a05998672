#include "programs/tuning.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "base/shapes.h"

namespace fragflow {
namespace {

struct TuningRow {
  /// Part of the renderer's name. The first row that matches wins.
  std::string_view renderer;
  Tuning tuning;
};

// A fetch costs a software driver dozens of instructions, so blocks are as large as they can be.
constexpr Tuning kSoftwareTuning{.block = 8,
                                 .light_block = 4,
                                 .busy_fragments = 1024,
                                 .min_split_steps = 64,
                                 .work_per_submission = std::int64_t{1} << 40};

// llvmpipe shares out tiles of 64 rows over its threads, and walks each in 4 x 4 groups. In a narrow texture that makes
// many tiles, and goes through memory in order.
constexpr Tuning kLlvmpipeTuning = [] {
  Tuning tuning = kSoftwareTuning;
  tuning.aspect = 4096;
  tuning.relays_uniforms = true;
  tuning.pairs_fragments = true;
  return tuning;
}();

// Tile memory holds few float targets at once, and the kernel resets these GPUs after half a second.
constexpr Tuning kTilerTuning{.block = 4,
                              .busy_fragments = 8192,
                              .min_split_steps = 32,
                              .texel_fetch = true,
                              .work_per_submission = std::int64_t{1} << 24};

constexpr Tuning kDesktopTuning{.block = 8,
                                .busy_fragments = 32'768,
                                .min_split_steps = 64,
                                .aspect = 64,
                                .texel_fetch = true,
                                .work_per_submission = std::int64_t{1} << 30};

constexpr std::array kTuningTable{
    TuningRow{"llvmpipe", kLlvmpipeTuning}, TuningRow{"Mali", kTilerTuning},    TuningRow{"Adreno", kTilerTuning},
    TuningRow{"FD", kTilerTuning},          TuningRow{"PowerVR", kTilerTuning}, TuningRow{"V3D", kTilerTuning},
    TuningRow{"Vivante", kTilerTuning},
};

}  // namespace

Tuning tuning_for(const DeviceInfo& device) {
  const auto matches = [&](const TuningRow& row) { return device.renderer.find(row.renderer) != std::string::npos; };
  const auto row = std::find_if(kTuningTable.begin(), kTuningTable.end(), matches);
  Tuning tuning = row != kTuningTable.end() ? row->tuning : device.is_software ? kSoftwareTuning : kDesktopTuning;
  const auto targets = static_cast<int>(std::bit_floor(static_cast<unsigned>(device.max_draw_buffers)));
  tuning.block = std::min(tuning.block, targets);
  tuning.light_block = std::min(tuning.light_block, targets);
  tuning.pairs_fragments = tuning.pairs_fragments && tuning.block >= 4;
  return tuning;
}

Split split_steps(const Tuning& tuning, std::int64_t fragments, int steps, int max_steps) {
  if (steps == 0) return {};
  const std::int64_t to_fill = ceil_div<std::int64_t>(tuning.busy_fragments, std::max<std::int64_t>(fragments, 1));
  const auto wanted = static_cast<int>(std::min<std::int64_t>(to_fill, steps / tuning.min_split_steps));
  const int steps_per_part = ceil_div(steps, std::max({1, wanted, ceil_div(steps, max_steps)}));
  return {.parts = ceil_div(steps, steps_per_part), .steps_per_part = steps_per_part};
}

Split split_long_sum(const Tuning& tuning, std::int64_t fragments, int steps, std::int64_t outputs,
                     std::int64_t inputs) {
  const std::int64_t affordable_parts = std::max<std::int64_t>(1, inputs / std::max<std::int64_t>(4 * outputs, 1));
  const auto max_steps =
      std::clamp<std::int64_t>(ceil_div<std::int64_t>(steps, affordable_parts), tuning.cached_steps, kMaxSummedSteps);
  return split_steps(tuning, fragments, steps, static_cast<int>(max_steps));
}

int block_for(const Tuning& tuning, int length) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(length, tuning.block))));
}

}  // namespace fragflow
