#include <string>
#include <vector>

#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/shaping.h"
#include "runtime/core/expect.h"
#include "runtime/formats/onnx/ops/op_table.h"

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

/// As in NumPy, a vector is a row on the left and a column on the right.
Tensor matrix_or_vector_product(const OpInputs& in) {
  std::vector<int> added;
  if (in[0].rank() == 1) added.push_back(-2);
  if (in[1].rank() == 1) added.push_back(-1);
  const Tensor y =
      matmul(in[0].rank() == 1 ? expand_dims(in[0]) : in[0], in[1].rank() == 1 ? expand_dims(in[1], 1) : in[1]);
  return added.empty() ? y : squeeze(y, added);
}

OnnxOp make_einsum(const OnnxNode& node) {
  return [equation = node.get<std::string>("equation")](const OpInputs& in) { return einsum(equation, in.tensors); };
}

}  // namespace

void add_product_ops(OnnxTable& table) {
  table.add_with_attrs("Gemm", {2, 3}, make_gemm).trains({0, 1, 2});
  table.add("MatMul", 2, matrix_or_vector_product).trains({0, 1});
  table.add_with_attrs("Einsum", {1, Arity::kMany}, make_einsum).trains({0, 1, 2});
}

}  // namespace fragflow
