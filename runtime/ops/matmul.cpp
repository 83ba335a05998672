#include "runtime/ops/matmul.h"

#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/registry.h"

namespace fragflow {

void fields(AttrReader& in, MatMulOptions& options) {
  in.optional("transposeA", options.transpose_a).optional("transposeB", options.transpose_b);
}

namespace {

Shape batch_axes(const Shape& shape) { return std::vector<int>{shape.begin(), shape.end() - 2}; }

Shape with_matrix(const Shape& batch, int rows, int columns) {
  std::vector<int> dims = batch.dims();
  dims.insert(dims.end(), {rows, columns});
  return dims;
}

/// The program can share one matrix over the batch. Any other broadcast is made in memory.
Tensor over_batch(const Tensor& matrices, const Shape& batch) {
  const std::int64_t count = batch_axes(matrices.shape()).elements();
  if (count == 1 || count == batch.elements()) return matrices;
  return broadcast_to(matrices, with_matrix(batch, matrices.shape()[-2], matrices.shape()[-1]));
}

TensorType matmul_type(const Tensor& a, const Tensor& b, const MatMulOptions& options) {
  expect_dtype("b", b, {a.dtype()});
  expect_min_rank("a", a.shape(), 2);
  expect_min_rank("b", b.shape(), 2);
  const auto [transpose_a, transpose_b] = options;
  const int inner = a.shape()[transpose_a ? -2 : -1];
  if (const int b_inner = b.shape()[transpose_b ? -1 : -2]; !lengths_match(b_inner, inner)) {
    throw invalid_argument("b has shape {} with an inner size of {}, expected the {} of a's shape {}", b.shape(),
                           b_inner, inner, a.shape());
  }
  const Shape batch = broadcast_shapes(batch_axes(a.shape()), batch_axes(b.shape()));
  return {a.dtype(), with_matrix(batch, a.shape()[transpose_a ? -1 : -2], b.shape()[transpose_b ? -2 : -1])};
}

Tensor matmul_kernel(const Tensor& a, const Tensor& b, const OpCall& call, const MatMulOptions& options) {
  const Shape& shape = call.results[0].shape;
  const Shape batch = batch_axes(shape);
  const MatMulInfo product{.batch = static_cast<int>(batch.elements()),
                           .rows = shape[-2],
                           .inner = a.shape()[options.transpose_a ? -2 : -1],
                           .columns = shape[-1],
                           .shares_a = batch_axes(a.shape()).elements() == 1,
                           .shares_b = batch_axes(b.shape()).elements() == 1,
                           .transpose_a = options.transpose_a,
                           .transpose_b = options.transpose_b};
  return multiply_matrices(over_batch(a, batch), over_batch(b, batch), product, shape, call.epilogue);
}

Tensor matmul_gradient_a(const Backprop& g) {
  const auto [transpose_a, transpose_b] = g.attrs<MatMulOptions>();
  return transpose_a ? matmul(g.saved("b"), g.dy, {transpose_b, true})
                     : matmul(g.dy, g.saved("b"), {false, !transpose_b});
}

Tensor matmul_gradient_b(const Backprop& g) {
  const auto [transpose_a, transpose_b] = g.attrs<MatMulOptions>();
  // Weights that the batch shares take one long product, not one for each item and then their sum.
  const bool as_one = !transpose_a && g.shape("b").rank() == 2;
  const auto rows = [&](const Tensor& x) {
    return as_one ? reshape(x, {span_of(x.shape(), 0, x.rank() - 1), x.shape()[-1]}) : x;
  };
  const Tensor a = rows(g.saved("a"));
  return transpose_b ? matmul(rows(g.dy), a, {true, transpose_a}) : matmul(a, rows(g.dy), {!transpose_a, false});
}

}  // namespace

constexpr OpDef kMatMul{.name = "BatchMatMul",
                        .inputs = {"a", "b"},
                        .dtypes = kNumeric,
                        .infer = infer<matmul_type>,
                        .run = kernel<matmul_kernel>,
                        .gradients = {{"a", {"b"}, matmul_gradient_a}, {"b", {"a"}, matmul_gradient_b}},
                        .width = WidthRule::narrows,
                        .fusion = Fusion::takes_epilogue};

Tensor matmul(const Tensor& a, const Tensor& b, const MatMulOptions& options) {
  return apply_op(kMatMul, {a, b}, options);
}

void register_matmul(Registry& registry) { registry.add({&kMatMul}); }

}  // namespace fragflow
