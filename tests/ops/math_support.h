#pragma once

#include <cmath>
#include <limits>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/reduce.h"
#include "tests/support/support.h"

namespace fragflow::test {

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr int kLeastInt = std::numeric_limits<int>::min();
inline constexpr int kMostInt = std::numeric_limits<int>::max();

/// A vector on the shared backend.
template <Element T>
Tensor vector_of(const std::vector<T>& values) {
  return gpu().tensor({static_cast<int>(values.size())}, values);
}
template <Element T>
Tensor vector_of(std::initializer_list<T> values) {
  return vector_of(std::vector<T>{values});
}

/// Checks the gradient of `function` against finite differences, and then the gradient of that gradient.
inline CheckResult check_two_orders(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                                    const GradientCheckOptions& options = {.samples = 6}) {
  if (CheckResult first = check_gradients(function, inputs, options); !first) return first;
  const auto slopes = [&](const Tensors& x) {
    // The square makes dy depend on the inputs, so that a gradient's own gradient for dy is checked too.
    const Tensors gradients = grad([&](const Tensors& v) { return mean(square(function(v))); }, x);
    Tensor total = sum(square(gradients[0]));
    for (std::size_t i = 1; i < gradients.size(); ++i) total = total + sum(square(gradients[i]));
    return total;
  };
  const CheckResult second = check_gradients(slopes, inputs, options);
  return second ? second : CheckResult{"second order: " + second.failure};
}

/// The draws that `work` makes on the shared backend.
inline std::int64_t draws_of(const std::function<void()>& work) {
  const std::int64_t before = gpu().statistics().draws;
  work();
  return gpu().statistics().draws - before;
}

}  // namespace fragflow::test
