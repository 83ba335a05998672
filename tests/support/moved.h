#pragma once

#include "tests/support/support.h"

// References and checks for ops that move values.

namespace fragflow::test {

using Index = std::vector<int>;

/// An array of `shape` whose element `at` is that of `x` at `source(at)`, or `fill` if that is out of range.
Array moved(const Tensor& x, const Shape& shape, double fill, const std::function<Index(const Index&)>& source);

/// Checks the gradient of a linear op, and the gradient of that gradient, against finite differences.
CheckResult has_two_gradients(const std::function<Tensor(const Tensor&)>& op, const Tensor& x);

}  // namespace fragflow::test
