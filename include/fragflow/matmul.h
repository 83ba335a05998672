/// @file
/// The matrix product.

#pragma once

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// Options of `matmul`. A transpose swaps the last two axes, and costs nothing.
struct MatMulOptions {
  bool transpose_a = false;  ///< Whether `a` is `[..., inner, rows]`.
  bool transpose_b = false;  ///< Whether `b` is `[..., columns, inner]`.
};

/// The matrix product over the last two axes; the axes before them broadcast.
Tensor matmul(const Tensor& a, const Tensor& b, const MatMulOptions& options = {});

}  // namespace fragflow
FRAGFLOW_API_END
