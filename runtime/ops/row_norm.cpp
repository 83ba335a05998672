#include "runtime/ops/row_norm.h"

#include "base/shapes.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

/// In a row of up to this many texels, each output reads the whole row, which saves the draw of the statistics.
constexpr int kShortRow = 4;

}  // namespace

bool is_last_axis(const Axes& axes, int rank) {
  return rank > 0 && (axes.list() == std::vector{-1} || axes.list() == std::vector{rank - 1});
}

Tensor normalize_rows(const Tensor& x, RowNorm norm, const Formula* epilogue, float epsilon) {
  if (x.elements() == 0 || x.shape()[-1] == 1) return {};
  const Tuning& tuning = tuning_of(x);
  const Shape rows{span_of(x.shape(), 0, x.rank() - 1), x.shape()[-1]};
  const int texels = texels_for(rows[1]);
  if (texels <= kShortRow) {
    return run(RowNormProgram{norm, rows, 0, epsilon}, {x}, epilogue, x.shape());
  }
  // Two more draws pay only for a reduction in many parts.
  constexpr int kMostParts = 4;
  if (texels > kLongestRow || split_steps(tuning, rows[0], texels, kLongestRow).parts > kMostParts) return {};
  const Tensor statistics = run(RowStatisticsProgram{statistics_for(norm), rows}, {x});
  return run(RowNormProgram{norm, rows, rows[0] >= tuning.light.block ? tuning.light.block : 1, epsilon},
             {x, statistics}, epilogue, x.shape());
}

}  // namespace fragflow
