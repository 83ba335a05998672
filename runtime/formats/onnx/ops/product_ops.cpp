#include <string>
#include <vector>

#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/views.h"

// Matrix products and determinants.

namespace fragflow {
namespace {

OnnxOp make_gemm(const OnnxNode& node) {
  // Before opset 7 it says whether C may broadcast, which its shape tells anyway.
  node.ignore({"broadcast"});
  const MatMulOptions options{node.get("transA", false), node.get("transB", false)};
  return [options, alpha = node.get("alpha", 1.0F), beta = node.get("beta", 1.0F)](const OpInputs& in) {
    const auto times = [](const Tensor& x, float factor) { return factor == 1 ? x : x * factor; };
    expect_rank("A", in[0].shape(), 2);
    expect_rank("B", in[1].shape(), 2);
    const Tensor y = times(matmul(in[0], in[1], options), alpha);
    if (in.has(2)) expect_broadcast("C", in[2].shape(), y.shape());
    return in.has(2) && beta != 0 ? y + times(in[2], beta) : y;
  };
}

Tensor matrix_or_vector_product(const OpInputs& in) {
  return onnx_matrix_product(in[0], in[1], [](const Tensor& a, const Tensor& b) { return matmul(a, b); });
}

OnnxOp make_einsum(const OnnxNode& node) {
  return [equation = node.get<std::string>("equation")](const OpInputs& in) { return einsum(equation, in.tensors); };
}

/// Gaussian elimination with partial pivoting. Each step takes one row and one column off all the matrices.
Tensor onnx_determinant(const OpInputs& in) {
  constexpr int kLargestSide = 1024;
  const Shape& shape = in[0].shape();
  expect_min_rank("X", shape, 2);
  if (shape[-1] != shape[-2]) throw invalid_argument("X has shape {}, expected square matrices", shape);
  if (shape[-1] > kLargestSide)
    throw resource_exhausted("X has shape {}, past the limit of {} rows", shape, kLargestSide);
  const int count = span_of(shape, 0, shape.rank() - 2);
  Tensor matrices = widen(reshape(in[0], {count, shape[-1], shape[-1]}), Width::pinned);
  Tensor product = in.backend.ones({count, 1, 1});
  for (int rest = shape[-1] - 1; rest >= 0; --rest) {
    const Tensor best = argmax(abs(slice_axis(matrices, 2, 0, 1)), 1);
    const Tensor place = expand_dims(best, 2);
    const Tensor row = gather(matrices, best, {.axis = 1, .batch_dims = 1});
    const Tensor pivot = slice_axis(row, 2, 0, 1);
    product = product * where(place == 0, pivot, -pivot);
    const Tensor is_swapped = expand_dims(in.positions(rest), 1) + 1 == place;
    const Tensor others = where(is_swapped, slice_axis(matrices, 1, 0, 1), slice_axis(matrices, 1, 1, rest));
    matrices = slice_axis(others - divide_no_nan(slice_axis(others, 2, 0, 1), pivot) * row, 2, 1, rest);
  }
  return reshape(product, axes_of(shape, 0, shape.rank() - 2));
}

}  // namespace

void add_product_ops(OnnxTable& table) {
  table.add_with_attrs("Gemm", {2, 3}, make_gemm).trains({0, 1, 2});
  table.add("MatMul", 2, matrix_or_vector_product).trains({0, 1});
  table.add_with_attrs("Einsum", {1, Arity::kMany}, make_einsum).trains({0, 1, 2});
  table.add("Det", 1, onnx_determinant);
}

}  // namespace fragflow
