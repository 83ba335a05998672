#pragma once

#include <vector>

#include "fragflow/testing.h"

namespace fragflow {

/// For each element of two tensors with one shape and dtype, whether `all_close` finds them to differ there.
std::vector<bool> differing_elements(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

}  // namespace fragflow
