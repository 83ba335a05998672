#include <cmath>

#include "fragflow/fragflow.h"
#include "runtime/backend/tensors.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

const Backend& half_gpu() {
  static const Backend backend = [] {
    BackendOptions halved = options();
    halved.precision = Precision::half;
    return Backend{halved};
  }();
  return backend;
}

/// Values that no half float holds.
Variable precise_variable(const Shape& shape) {
  const auto count = static_cast<int>(shape.elements());
  return Variable{reshape(half_gpu().linspace(0.1, 0.7, count), shape)};
}

}  // namespace

TEST_CASE("a result's width follows from its op and its inputs", "[half]") {
  const Tensor x = random_floats({4, 4}, 1, -1, 1, half_gpu());
  const Variable weights = precise_variable({4, 4});
  const Variable bias = precise_variable({4});
  CHECK(width_of(x) == Width::half);
  CHECK(width_of(matmul(weights, weights)) == Width::half);
  CHECK(width_of(relu(x + bias)) == Width::half);
  CHECK(width_of(x * weights) == Width::full);
  CHECK(width_of(sum(x, 0)) == Width::full);
  CHECK(width_of(concat({x, expand_dims(bias)})) == Width::full);
  CHECK(width_of(layer_norm(x, bias, bias)) == Width::half);
}

TEST_CASE("in half precision an extreme of 32-bit values has its gradient", "[half]") {
  const Variable w = precise_variable({1, 2, 2, 1});
  const auto gradient_of = [&](const std::function<Tensor()>& loss) {
    return value_and_grad(loss, {w}).gradients[0].value;
  };
  CHECK(matches(gradient_of([&] { return max(w); }), {1, 2, 2, 1}, {0, 0, 0, 1}));
  CHECK(matches(gradient_of([&] { return min(w); }), {1, 2, 2, 1}, {1, 0, 0, 0}));
  CHECK(matches(gradient_of([&] { return sum(max_pool(w, {.filter_size = 2})); }), {1, 2, 2, 1}, {0, 0, 0, 1}));
}

TEST_CASE("in half precision ids that are held as floats stay as they are", "[half]") {
  const Tensor ids = half_gpu().tensor({2}, {50257.0F, 2049.0F});
  CHECK(matches(cast(reverse(ids, {0}), DType::int32), {2}, {2049, 50257}));
  CHECK(matches(cast(cast(half_gpu().tensor({1}, {70001}), DType::float32) + 2, DType::int32), {1}, {70003}));
  CHECK(matches(argmax(half_gpu().arange(0, 4100), 0), {}, {4099}));
}

TEST_CASE("in half precision the statistics of a normalisation keep their range", "[half]") {
  const Tensor x = half_gpu().tensor({1, 2}, {-400.0F, 400.0F});
  CHECK(matches(moments(x, 1).variance, {1}, {160'000}));
  CHECK(matches(layer_norm(x, {}, {}), {1, 2}, {-1, 1}, {.rtol = 1e-3}));
  CHECK(matches(x / sqrt(sum(square(x))), {1, 2}, {-std::sqrt(0.5), std::sqrt(0.5)}, {.rtol = 1e-3}));
}

TEST_CASE("in half precision a weight's gradient may be smaller than any half float", "[half]") {
  const Tensor x = half_gpu().full({1, 1}, 0x1p-14);
  const Variable w = precise_variable({1, 1});
  const Tensor gradient = value_and_grad([&] { return sum(matmul(x, w) * 0x1p-14); }, {w}).gradients[0].value;
  CHECK(matches(gradient, {1, 1}, {0x1p-28}, {.atol = 0}));
}

}  // namespace fragflow::test
