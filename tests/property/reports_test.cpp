#include "fragflow/fragflow.h"
#include "tests/support/support.h"
#include "tools/selftest/twin_ops.h"

// Faults that users of other GPU backends have met in windows and products. The tests of the other kernels hold theirs.

namespace fragflow::test {
namespace {

template <typename Op>
CheckResult matches_twin(const Backend& backend, const Shape& a, const Shape& b, Op op) {
  return twin::compare(backend, [&](const twin::Input& input) {
    const twin::Twin first = input(a);
    return op(first, input(b));
  });
}

auto along(const twin::Walk& walk, decltype(&twin::conv) convolution = twin::conv) {
  return [=](const twin::Twin& x, const twin::Twin& filter) { return convolution(x, filter, walk); };
}

}  // namespace

TEST_CASE("dilated convolutions have gradients, on one row and on odd sizes", "[reports]") {
  const twin::Walk walk{.size = 3, .dilation = 4};
  CHECK(matches_twin(gpu(), {2, 1, 21, 3}, {3, 3, 3, 2}, along(walk)));
  CHECK(matches_twin(gpu(), {1, 11, 15, 3}, {3, 3, 3, 2}, along(walk, twin::depthwise_conv2d)));
}

TEST_CASE("same padding with a stride puts the odd cell last, and an average leaves it out", "[reports]") {
  CHECK(matches_twin(gpu(), {1, 6, 9, 3}, {4, 4, 3, 5}, along({.size = 4, .stride = 2})));
  CHECK(twin::compare(gpu(), [](const twin::Input& input) {
    return twin::avg_pool(input({1, 6, 9, 5}), {.size = 3, .stride = 2});
  }));
}

TEST_CASE("a convolution's patches may outgrow the largest texture", "[reports]") {
  // 144 patches of 200 values, under a texture side of 64.
  CHECK(matches_twin(small_gpu(), {1, 12, 12, 8}, {5, 5, 8, 3}, along({.size = 5})));
}

TEST_CASE("a window that exceeds its input gives no output", "[reports]") {
  const Tensor y = avg_pool3d(random_floats({1, 3, 8, 2, 1}, 1), {.filter_size = {4, 2, 9}, .strides = 3});
  CHECK(y.shape() == Shape{1, 0, 3, 0, 1});
}

TEST_CASE("matmul broadcasts an operand of lower rank", "[reports]") {
  const Tensor a = random_floats({3, 2, 4, 6}, 1);
  const Tensor b = random_floats({2, 6, 5}, 2);
  const Array left{a};
  const Array right{b};
  Array product{{3, 2, 4, 5}};
  for_each_index({3, 2, 4, 5, 6}, [&](const std::vector<int>& at) {
    product[{at[0], at[1], at[2], at[3]}] += left[{at[0], at[1], at[2], at[4]}] * right[{at[1], at[4], at[3]}];
  });
  CHECK(matches(matmul(a, b), product));
}

}  // namespace fragflow::test
