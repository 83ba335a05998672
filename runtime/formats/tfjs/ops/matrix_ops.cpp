#include <algorithm>

#include "fragflow/indexing.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/moving.h"

// The diagonals of the matrices in a tensor's last two axes.

namespace fragflow {
namespace {

/// For each cell of a matrix, how far it lies below the main diagonal.
Tensor rows_below_diagonal(const OpInputs& in, int rows, int columns) {
  return expand_dims(in.backend.arange(0, rows, 1, DType::int32), 1) - in.backend.arange(0, columns, 1, DType::int32);
}

/// Zeros outside a band of diagonals. A negative count keeps that whole triangle.
Tensor matrix_band(const OpInputs& in) {
  const auto reach = [&](int index) { return in.integer(index) < 0 ? Arity::kMany : in.integer(index); };
  const Tensor below = rows_below_diagonal(in, in[0].shape()[-2], in[0].shape()[-1]);
  return where(logical_and(below <= reach(1), below >= -reach(2)), in[0], 0);
}

/// The later versions of these ops have an input that picks the diagonals.
void expect_main_diagonal(const OpInputs& in, int index) {
  if (index < in.size() && std::ranges::any_of(in.ints(index), [](int k) { return k != 0; })) {
    throw unimplemented("k is {}, expected 0, the main diagonal", Shape{in.ints(index)});
  }
}

Tensor with_diagonal(const OpInputs& in, const Tensor& diagonal, int rows, int columns, const Operand& elsewhere) {
  const int length = diagonal.shape()[-1];
  if (length != std::min(rows, columns)) {
    throw invalid_argument("the diagonal has length {}, expected that of a {} by {} matrix", length, rows, columns);
  }
  const Tensor column = expand_dims(pad_axis(diagonal, diagonal.rank() - 1, 0, rows - length), -1);
  return where(rows_below_diagonal(in, rows, columns) == 0, column, elsewhere);
}

Tensor matrix_of_diagonal(const OpInputs& in) {
  expect_main_diagonal(in, 1);
  const auto length = [&](int index) {
    return in.size() < 5 || in.integer(index) < 0 ? in[0].shape()[-1] : in.integer(index);
  };
  return with_diagonal(in, in[0], length(2), length(3), in.size() < 5 ? Operand{0} : in[4]);
}

Tensor diagonal_of_matrix(const OpInputs& in) {
  expect_main_diagonal(in, 1);
  const Shape& shape = in[0].shape();
  expect_min_rank("x", shape, 2);
  const Tensor cells = reshape(in[0], join_shapes({axes_of(shape, 0, shape.rank() - 2), {shape[-2] * shape[-1]}}));
  const Tensor steps = in.backend.arange(0, std::min(shape[-2], shape[-1]), 1, DType::int32);
  return gather(cells, steps * (shape[-1] + 1.0), {.axis = -1});
}

}  // namespace

void add_matrix_ops(OpTable& table) {
  table.add("Diag", 1, [](OpInputs& in) { return diag(in[0]); });
  table.add("MatrixBandPart", 3, matrix_band);
  table.add("MatrixDiag", 1, matrix_of_diagonal);
  table.add("MatrixDiagV2", 5, matrix_of_diagonal);
  table.alias("MatrixDiagV2", {"MatrixDiagV3"});
  table.add("MatrixDiagPart", {1, 3}, diagonal_of_matrix);
  table.alias("MatrixDiagPart", {"MatrixDiagPartV2", "MatrixDiagPartV3"});
  table.add("MatrixSetDiag", {2, 3}, [](OpInputs& in) {
    expect_main_diagonal(in, 2);
    return with_diagonal(in, in[1], in[0].shape()[-2], in[0].shape()[-1], in[0]);
  });
  table.alias("MatrixSetDiag", {"MatrixSetDiagV2", "MatrixSetDiagV3"});
}

}  // namespace fragflow
