#pragma once

#include "fragflow/gpgpu_program.h"

// A fragment cannot scatter, so updates are ordered by their target, and each target reads its run of that order:
// `order` lists the updates, and the run of target `i` is `order[starts[i]]` up to `order[starts[i + 1]]`.

namespace fragflow {

/// The sizes of a segment sum. The order is cut into chunks that are summed first, so that a run of any length takes
/// about the square root of `updates` steps.
struct SegmentSumInfo {
  static constexpr int kMaxChunk = kLoopBudget / 4;
  static constexpr int kMaxUpdates = kMaxChunk * (kLoopBudget / 2);

  SegmentSumInfo(int updates, int segments, Shape inner, DType dtype);

  int updates;
  int segments;
  Shape inner;  ///< One update, as rows and lanes.
  DType dtype;
  int chunk;   ///< Updates in a chunk.
  int chunks;  ///< Whole chunks.
};

/// The sum of each whole chunk, from the updates and `order`.
class ChunkSumProgram final : public GPGPUProgram {
 public:
  explicit ChunkSumProgram(const SegmentSumInfo& sum);
};

/// The sum of each run, from the updates, `order`, `starts` and the chunks' sums.
class SegmentSumProgram final : public GPGPUProgram {
 public:
  explicit SegmentSumProgram(const SegmentSumInfo& sum);
};

/// The last update of each run, or -1 for an empty run, from `order` and `starts`.
class LastUpdateProgram final : public GPGPUProgram {
 public:
  explicit LastUpdateProgram(int segments);
};

}  // namespace fragflow
