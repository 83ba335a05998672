/// @file
/// Einstein summation.

#pragma once

#include <string_view>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A sum of products in NumPy's notation, as in `einsum("bij,bjk->bik", {a, b})`. Operands contract from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace fragflow
FRAGFLOW_API_END
