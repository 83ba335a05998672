#pragma once

#include "fragflow/reduce.h"
#include "programs/row_statistics.h"
#include "runtime/backend/formula.h"

namespace fragflow {

/// The most texels that one fragment sums. The rounding of a running sum grows with its length.
inline constexpr int kLongestRow = 512;

/// Whether these are just the last axis.
bool is_last_axis(const Axes& axes, int rank);

/// Normalises along the last axis, through an epilogue that may be null: short rows in one draw, others in two. It
/// gives an undefined tensor where rows are so long and few that reductions in parts are faster.
Tensor normalize_rows(const Tensor& x, RowNorm norm, const Formula* epilogue = nullptr, float epsilon = 0);

}  // namespace fragflow
