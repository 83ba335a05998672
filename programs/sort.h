#pragma once

#include "fragflow/gpgpu_program.h"

// A stable merge sort of each row. Between passes a row is sorted runs of (key, index) items, `[rows, runs, run, 2]`.
// To find only the first k items, every run is cut to k, so that each later pass has half the work.

namespace fragflow {

/// Makes the first runs from values `[rows, length]`, and keeps `run` items of each.
class SortLeavesProgram final : public GPGPUProgram {
 public:
  static constexpr int kLeafLength = 8;

  SortLeavesProgram(int rows, int length, int run, bool descending, int block);
};

/// Merges pairs of runs, and keeps `run` items of each. A fragment finds its place in both by one binary search.
class MergeRunsProgram final : public GPGPUProgram {
 public:
  MergeRunsProgram(const Shape& items, int run, int block);
};

/// For each of the values `[rows, count]`, how many in its sorted row lie below it or, with `after_equals`, not above.
class SearchSortedProgram final : public GPGPUProgram {
 public:
  SearchSortedProgram(int rows, int length, int count, bool after_equals);
};

}  // namespace fragflow
