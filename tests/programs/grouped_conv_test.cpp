#include <array>
#include <cmath>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/ops/contract.h"
#include "tests/ops/math_support.h"

namespace fragflow::test {
namespace {

struct GroupedCase {
  int groups;
  int inputs;
  int outputs;
  Extent3 size{1, 3, 9};
  Extent3 window{1, 2, 3};
  Extent3 strides = 1;
  Extent3 dilations = 1;
};

/// Holds a convolution with "same" padding, and both its gradients, to sums on the host.
void check_grouped(const GroupedCase& c, const Backend& backend) {
  CAPTURE(c.groups, c.inputs, c.outputs);
  const Shape in_shape{2, c.size[0], c.size[1], c.size[2], c.groups * c.inputs};
  const int filters = c.groups * c.outputs;
  const Conv3DInfo conv = compute_conv3d_info(in_shape, {c.window, c.strides, c.dilations, Padding::same()}, filters);
  const Tensors inputs{random_floats(in_shape, 1, -1, 1, backend),
                       random_floats({c.window[0], c.window[1], c.window[2], c.inputs, filters}, 2, -1, 1, backend)};
  const Tensor cotangent = random_floats(conv.out_shape, 3, -1, 1, backend);

  const Array x{inputs[0]}, w{inputs[1]}, dy{cotangent};
  Array y{dy.shape}, dx{x.shape}, dw{w.shape};
  const Extent3& out = conv.out_size;
  for_each_index({2, out[0], out[1], out[2], c.window[0], c.window[1], c.window[2]}, [&](const std::vector<int>& at) {
    std::vector<int> cell{at[0], 0, 0, 0, 0};
    for (int a = 0; a < 3; ++a) {
      cell[1 + a] = at[1 + a] * c.strides[a] + at[4 + a] * c.dilations[a] - conv.pad_before[a];
      if (cell[1 + a] < 0 || cell[1 + a] >= c.size[a]) return;
    }
    const std::size_t pixel = x.offset(cell), tap = w.offset({at[4], at[5], at[6], 0, 0});
    const std::size_t result = y.offset({at[0], at[1], at[2], at[3], 0});
    for (int n = 0; n < c.inputs * filters; ++n) {
      const std::size_t i = pixel + n % filters / c.outputs * c.inputs + n / filters, o = result + n % filters;
      y.values[o] += x.values[i] * w.values[tap + n];
      dx.values[i] += dy.values[o] * w.values[tap + n];
      dw.values[tap + n] += dy.values[o] * x.values[i];
    }
  });

  const auto convolution = [&](const Tensors& in) {
    const Conv2DOptions flat{{c.strides[1], c.strides[2]}, Padding::same(), {c.dilations[1], c.dilations[2]}};
    const Tensor actual = c.size[0] > 1 ? conv3d(in[0], in[1], {c.strides, Padding::same(), c.dilations})
                                        : expand_dims(conv2d(squeeze(in[0], {1}), squeeze(in[1], {0}), flat), 1);
    CHECK(matches(actual, y, {.atol = 1e-3}));
    return Tensors{actual};
  };
  const Tensors gradients = vjp(convolution, inputs, {cotangent});
  CHECK(matches(gradients[0], dx, {.atol = 1e-3}));
  CHECK(matches(gradients[1], dw, {.atol = 1e-3}));
}

}  // namespace

TEST_CASE("a grouped convolution and its gradients match a reference for any size of group", "[groups]") {
  for (const int inputs : {1, 2, 3, 4, 5, 8}) {
    for (const int outputs : {1, 2, 3, 4, 7, 8}) {
      const GroupedCase c{2 + (inputs + outputs) % 5, inputs, outputs};
      check_grouped(c, gpu());
      check_grouped(c, small_gpu());
    }
  }
}

TEST_CASE("a grouped convolution takes volumes, strides, dilations and single taps", "[groups]") {
  const auto [inputs, outputs] = GENERATE(table<int, int>({{1, 1}, {1, 3}, {3, 2}, {4, 8}}));
  check_grouped({3, inputs, outputs, {3, 4, 5}, {2, 3, 2}, {1, 2, 2}, {2, 1, 1}}, gpu());
  check_grouped({5, inputs, outputs, {1, 2, 3}, 1}, small_gpu());
}

TEST_CASE("a grouped convolution splits a long sum over channels", "[groups]") {
  check_grouped({2, 600, 4, {1, 1, 2}, 1}, small_gpu());
  check_grouped({3, 3, 601, {1, 1, 2}, 1}, small_gpu());
}

TEST_CASE("a convolution of 32 groups is one draw, with its epilogue", "[groups]") {
  const auto [inputs, outputs] = GENERATE(table<int, int>({{1, 1}, {1, 2}, {2, 2}, {3, 3}, {4, 4}, {5, 5}, {8, 8}}));
  const Tensor x = random_floats({1, 4, 4, 32 * inputs}, 1);
  const Tensor w = random_floats({3, 3, inputs, 32 * outputs}, 2);
  const Tensor bias = random_floats({32 * outputs}, 3);
  const Conv3DInfo conv = as_volume(compute_conv2d_info(x.shape(), {.filter_size = 3}, 32 * outputs));
  const Formula epilogue{.operands = {{"bias", bias}}, .code = "result = max(value + bias, 0.0);"};
  Tensor y;
  CHECK(draws_of([&] { y = convolve(x, w, conv, Direction::forward, &epilogue); }) == 1);
  CHECK(all_close(y, relu(conv2d(x, w) + bias)));
}

TEST_CASE("an infinity stays in its own group", "[groups]") {
  const Tensor x = gpu().tensor({1, 1, 1, 6}, {1.0F, 2.0F, kInfinity, 4.0F, 5.0F, 6.0F});
  const Tensor w = gpu().ones({1, 1, 2, 6});
  const std::vector<double> sums{3, 3, INFINITY, INFINITY, 11, 11};
  CHECK(matches(conv2d(x, w), x.shape(), sums));
  CHECK(matches(conv2d_transpose(x, w, x.shape()), x.shape(), sums));
  CHECK(matches(conv2d_backprop_filter(x, ones_like(x), w.shape()), w.shape(),
                {1, 1, INFINITY, INFINITY, 5, 5, 2, 2, 4, 4, 6, 6}));
}

TEST_CASE("channels that do not make whole groups are refused", "[groups]") {
  const Tensor x = gpu().ones({1, 2, 2, 6});
  CHECK(refuses([&] { conv2d(x, gpu().ones({1, 1, 4, 6})); }, {"4 input channels", "the 6", "divisor"}));
  CHECK(refuses([&] { conv2d(x, gpu().ones({1, 1, 2, 4})); }, {"4 output channels", "3 groups"}));
  CHECK(refuses([&] { depthwise_conv2d(x, gpu().ones({1, 1, 2, 3})); }, {"2 input channels", "the 6"}));
}

}  // namespace fragflow::test
