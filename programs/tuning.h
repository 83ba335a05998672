#pragma once

#include <cstdint>
#include <optional>

#include "fragflow/backend_options.h"
#include "glsl/dialect.h"

namespace fragflow {

/// How the programs of one kind run.
struct Blocking {
  /// `fragment` or `compute`.
  Stage stage = Stage::fragment;
  /// The rows of a block.
  int block = 1;
  /// The widest line of a window's taps that is unrolled into one step. Each tap takes registers.
  int taps = 1;

  bool operator==(const Blocking&) const = default;
};

/// The choices that make a device fast, and keep it safe from its watchdog. None of them changes what a program
/// computes, but for rounding.
struct Tuning {
  /// Matrix products, dense convolutions, and their gradients.
  Blocking products{};
  /// Depthwise convolutions, pools, and whatever else shares fetches within a block.
  Blocking windows{};
  /// Elementwise programs, copies and reductions.
  Blocking light{};
  /// The most rows of a block in the products that take most registers: convolutions, and those of a transposed b.
  int heavy_block = 8;
  /// A light program with less work than this runs in the compute stage, where starting costs less.
  int tiny_work = 0;
  /// The neighbouring texels of a row, 1 or 2, that a product works out together (contraction.h). Fragments need a
  /// `dFdx` for each row of a 2 x 2 group to do so, which GLSL does not promise.
  int sides = 1;
  /// The columns that a filter's gradient takes in each pass of its loop.
  int columns = 1;
  /// Whether addresses cost so much that shaders should share them: `Access::fours` and `tiles` take effect, at the
  /// price of a further shader for each kind of layout. It takes four draw buffers.
  bool fours = false;
  /// Whether large convolutions go through Winograd's transforms.
  bool winograd = false;
  /// The fragments that keep the device busy. A reduction with fewer outputs is split into partial results.
  int busy_fragments = 8192;
  /// The fewest loop steps that are worth a partial result of their own.
  int min_split_steps = 32;
  /// The loop steps whose reads stay in a cache for the neighbouring fragments.
  int cached_steps = 256;
  /// The height of a texture over its width, roughly.
  int aspect = 1;
  /// If not 0, the driver shares a draw out over its threads in bands of this many rows. A small result is then placed
  /// with its middle between two bands.
  int band_rows = 0;
  glsl::Fetch fetch = glsl::Fetch::texel;
  /// Whether uniforms are slow to read, and so are relayed (glsl/uniforms.h).
  bool relays_uniforms = false;
  /// The most work between two flushes, in fetches or multiply-adds of a texel.
  std::int64_t work_per_submission = std::int64_t{1} << 23;
  /// Whether a draw would otherwise not start until the host has prepared the next one.
  bool flushes_each_draw = false;
  /// If not 0, the kernel kills a submission after this long, and the driver does not say so.
  int silent_watchdog_ms = 0;
  /// Whether a driver might link a shader and then not run it, so that its first draw must be seen to write.
  bool checks_first_draw = true;
  /// Whether the driver compiles on threads of its own as soon as a program is linked, and not in its first draw.
  bool compiles_ahead = false;
  /// Whether it compiles in the first draw, but then finds what other contexts compiled (compile_helpers.h).
  bool takes_helpers = false;

  bool operator==(const Tuning&) const = default;
};

/// The same with smaller blocks and nothing unrolled, for a shader that the driver has refused. Absent at the smallest.
std::optional<Tuning> smaller_tuning(const Tuning& tuning);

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

/// The kind's block, or a smaller one that covers an axis of this length.
int block_for(const Blocking& kind, int length);

}  // namespace fragflow
