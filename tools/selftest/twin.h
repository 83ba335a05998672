#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "fragflow/backend.h"
#include "fragflow/testing.h"
#include "tools/selftest/number.h"

namespace fragflow::twin {

/// A tensor beside the shape and values that it should have, worked out on the host in double precision.
struct Twin {
  Tensor tensor;
  Shape shape;
  std::vector<Number> values;
};

/// Gives a new input of random values between -1 and 1.
using Input = std::function<Twin(const Shape& shape)>;
/// Makes its inputs, and computes from them. It must do the same at each call.
using Computation = std::function<Twin(const Input& input)>;

/// Compares values. Sums cancel, so a float's error counts against the largest value expected; integers are exact.
CheckResult compare_values(const Tensor& actual, const Shape& shape, std::span<const double> expected);

/// Compares both halves of a computation's result and, if asked, of its gradient for each input.
CheckResult compare(const Backend& backend, const Computation& computation, bool with_gradients = true,
                    std::uint32_t seed = 1);

}  // namespace fragflow::twin
