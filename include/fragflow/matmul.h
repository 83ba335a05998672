#pragma once

#include "fragflow/tensor.h"

namespace FRAGFLOW_API fragflow {

/// Options of `matmul`. A transpose swaps the last two axes, and costs nothing.
struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// The matrix product over the last two axes; the axes before them broadcast.
Tensor matmul(const Tensor& a, const Tensor& b, const MatMulOptions& options = {});

}  // namespace fragflow
