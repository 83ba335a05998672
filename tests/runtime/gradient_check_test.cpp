#include "fragflow/fragflow.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

/// Checks `function`, with each element of its gradient multiplied by a factor.
CheckResult check_with_factors(const std::function<Tensor(const Tensor&)>& function, const Tensor& x,
                               const Tensor& factors) {
  return check_gradients(
      [&](const Tensors& in) {
        const Tensor fixed = stop_gradient(in[0]);
        return function(fixed + (in[0] - fixed) * factors);
      },
      {x});
}

}  // namespace

TEST_CASE("check_gradients tells right from wrong at any scale", "[tape][grad]") {
  const float scale = GENERATE(1e-12F, 1.0F, 1e12F);
  const std::function<Tensor(const Tensor&)> long_mean = [&](const Tensor& x) { return mean(x) * scale; };
  const std::function<Tensor(const Tensor&)> cubes = [&](const Tensor& x) { return x * square(x) * scale; };
  for (const auto& [function, length] : {std::pair{long_mean, 4096}, {cubes, 9}}) {
    CAPTURE(scale, length);
    const Tensor x = random_floats({length}, 1, 0, 1);
    CHECK(check_with_factors(function, x, gpu().scalar(1.0F)));
    for (const float factor : {0.0F, 2.0F, -1.0F}) {
      CAPTURE(factor);
      std::vector<float> one_wrong(length, 1);
      one_wrong[length / 3] = factor;
      CHECK_FALSE(check_with_factors(function, x, gpu().scalar(factor)));
      CHECK_FALSE(check_with_factors(function, x, gpu().tensor({length}, one_wrong)));
    }
  }
}

TEST_CASE("check_gradients sees a gradient whose single elements are lost in rounding", "[tape][grad]") {
  const auto offset_mean = [](const Tensor& x) { return mean(x) + 100; };
  for (const Tensor& x : {random_floats({10'000}, 1), random_floats({64}, 2, 1e6, 2e6)}) {
    CHECK(check_with_factors(offset_mean, x, gpu().scalar(1.0F)));
    for (const float factor : {0.0F, 2.0F, -1.0F})
      CHECK_FALSE(check_with_factors(offset_mean, x, gpu().scalar(factor)));
  }
}

TEST_CASE("check_gradients accepts a gradient that is rightly zero", "[tape][grad]") {
  const Tensor x = random_floats({4, 5}, 1);
  CHECK(check_gradients([&](const Tensors& in) { return softmax(x + in[0]); }, {random_floats({4, 1}, 2)}));
  CHECK(check_gradients([](const Tensors& in) { return in[0] * square(in[0]); }, {gpu().zeros({3})}));
}

}  // namespace fragflow::test
