#pragma once

#include "fragflow/gpgpu_program.h"
#include "programs/reduce.h"

namespace fragflow {

/// The positions that one element of a scan combines by itself.
inline constexpr int kScanChunk = 8;

/// One level of a scan along axis 1 of `x`, which is viewed as [outer, length, inner]. The axis is cut into chunks.
struct ScanLevel {
  Reduction op;
  DType dtype;
  Shape view;
  bool exclusive = false;
  bool reverse = false;
};

/// The total of each chunk, as [outer, chunks, inner], in the order of the scan.
class ChunkTotalsProgram final : public GPGPUProgram {
 public:
  explicit ChunkTotalsProgram(const ScanLevel& level);
};

/// The scan within each chunk, continued from a second input, `carry`: the exclusive scan of the chunks' totals.
/// With a single chunk, `carry` is not read. The output has the rows of `shape`.
class ScanProgram final : public GPGPUProgram {
 public:
  ScanProgram(const ScanLevel& level, const Shape& carry_view, const Shape& shape);
};

}  // namespace fragflow
