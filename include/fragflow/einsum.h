#pragma once

#include <string_view>

#include "fragflow/tensor.h"

#pragma GCC visibility push(default)
namespace fragflow {

/// A sum of products in NumPy's notation, as in `einsum("bij,bjk->bik", {a, b})`. Operands contract from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace fragflow
#pragma GCC visibility pop
