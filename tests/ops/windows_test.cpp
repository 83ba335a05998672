#include <algorithm>
#include <cmath>
#include <random>

#include "fragflow/fragflow.h"
#include "runtime/ops/fused.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using Index = std::vector<int>;

/// A window over a volume, with explicit padding. An image op uses the last two axes, with a depth of 1.
struct Geometry {
  int batch = 1;
  int channels = 1;
  Extent3 size = 1;
  Extent3 window = 1;
  Extent3 strides = 1;
  Extent3 dilations = 1;
  Extent3 before = 0;
  Extent3 after = 0;

  int out(int a) const {
    return (size[a] + before[a] + after[a] - (window[a] - 1) * dilations[a] - 1) / strides[a] + 1;
  }
  Shape in_shape() const { return {batch, size[0], size[1], size[2], channels}; }
  Shape out_shape(int out_channels) const { return {batch, out(0), out(1), out(2), out_channels}; }
  Padding pad(int axes) const {
    std::vector<std::array<int, 2>> sides;
    for (int a = 3 - axes; a < 3; ++a) sides.push_back({before[a], after[a]});
    return Padding::sides(sides);
  }
  Conv2DOptions conv2d() const { return {{strides[1], strides[2]}, pad(2), {dilations[1], dilations[2]}}; }

  /// Visits each tap that lies inside the input, in row-major order within each window.
  void for_each_tap(const std::function<void(const Index& out, const Index& tap, const Index& in)>& visit) const {
    for_each_index({batch, out(0), out(1), out(2), window[0], window[1], window[2]}, [&](const Index& at) {
      Index in{at[0]};
      for (int a = 0; a < 3; ++a) {
        in.push_back(at[1 + a] * strides[a] + at[4 + a] * dilations[a] - before[a]);
        if (in.back() < 0 || in.back() >= size[a]) return;
      }
      visit({at.begin(), at.begin() + 4}, {at.begin() + 4, at.end()}, in);
    });
  }
};

Geometry random_geometry(std::uint32_t seed, int axes, bool dilated) {
  std::mt19937 random{seed};
  const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  Geometry g{.batch = pick(1, 2), .channels = pick(1, 9)};
  for (int a = 3 - axes; a < 3; ++a) {
    g.window[a] = pick(1, 3);
    g.strides[a] = pick(1, 3);
    g.dilations[a] = dilated ? std::max(1, pick(0, 3)) : 1;
    const int slack = g.dilations[a] == 1 ? g.window[a] - 1 : 0;
    g.before[a] = pick(0, slack);
    g.after[a] = pick(0, slack);
    g.size[a] = (g.window[a] - 1) * g.dilations[a] + pick(1, a == 2 ? 20 : 4);
  }
  return g;
}

Index with(Index at, std::initializer_list<int> more) {
  at.insert(at.end(), more);
  return at;
}

/// Checks an op on volumes, and its gradients, against `reference`, which fills in y and the gradients for a dy.
void check_windowed(const std::function<Tensor(const Tensors&)>& op, const Tensors& inputs, const Shape& out_shape,
                    const std::function<void(const Array& dy, Array& y, std::vector<Array>& gradients)>& reference,
                    const Tolerance& tolerance = {.atol = 1e-4}) {
  const Tensor dy = random_floats(out_shape, 9, -1, 1, inputs[0].backend());
  Array y{out_shape};
  std::vector<Array> expected;
  for (const Tensor& input : inputs) expected.emplace_back(input.shape());
  reference(Array{dy}, y, expected);
  const Tensors gradients = vjp(
      [&](const Tensors& xs) {
        const Tensor actual = op(xs);
        CHECK(matches(actual, y, tolerance));
        return Tensors{actual};
      },
      inputs, {dy});
  for (std::size_t i = 0; i < inputs.size(); ++i) CHECK(matches(gradients[i], expected[i], tolerance));
}

void check_convolution(const Geometry& g, int axes, bool depthwise, int filters, const Backend& backend) {
  const Tensor x = random_floats(g.in_shape(), 1, -1, 1, backend);
  const Tensor w = random_floats({g.window[0], g.window[1], g.window[2], g.channels, filters}, 2, -1, 1, backend);
  const auto op = [&](const Tensors& in) {
    if (axes == 3) return conv3d(in[0], in[1], {g.strides, g.pad(3), g.dilations});
    return expand_dims((depthwise ? depthwise_conv2d : conv2d)(squeeze(in[0], {1}), squeeze(in[1], {0}), g.conv2d()),
                       1);
  };
  const Array xs{x};
  const Array ws{w};
  check_windowed(op, {x, w}, g.out_shape(depthwise ? g.channels * filters : filters),
                 [&](const Array& dy, Array& y, auto& d) {
                   g.for_each_tap([&](const Index& out, const Index& tap, const Index& in) {
                     for (int c = 0; c < g.channels; ++c) {
                       for (int m = 0; m < filters; ++m) {
                         const std::size_t o = y.offset(with(out, {depthwise ? c * filters + m : m}));
                         const std::size_t i = xs.offset(with(in, {c}));
                         const std::size_t k = ws.offset(with(tap, {c, m}));
                         y.values[o] += xs.values[i] * ws.values[k];
                         d[0].values[i] += dy.values[o] * ws.values[k];
                         d[1].values[k] += dy.values[o] * xs.values[i];
                       }
                     }
                   });
                 },
                 {.atol = 1e-3});
}

/// Small integers make ties, which must go to the first tap.
void check_maximum(const Geometry& g, int axes, bool dilation, const Backend& backend) {
  const auto tied = [&](const Shape& shape, int seed) {
    return cast(random_ints(shape, seed, -3, 3, backend), DType::float32);
  };
  Tensors inputs{tied(g.in_shape(), 1)};
  if (dilation) inputs.push_back(tied({1, g.window[1], g.window[2], g.channels}, 2));
  const auto op = [&](const Tensors& in) {
    if (axes == 3) return max_pool3d(in[0], {g.window, g.strides, g.pad(3)});
    const Tensor x = squeeze(in[0], {1});
    return expand_dims(dilation ? dilation2d(x, squeeze(in[1], {0}), g.conv2d())
                                : max_pool(x, {{g.window[1], g.window[2]}, g.conv2d().strides, g.pad(2)}),
                       1);
  };
  const Array x{inputs[0]};
  const Array w{inputs.back()};
  check_windowed(op, inputs, g.out_shape(g.channels), [&](const Array& dy, Array& y, auto& d) {
    std::fill(y.values.begin(), y.values.end(), -INFINITY);
    std::vector<std::pair<Index, Index>> winners(y.values.size());
    g.for_each_tap([&](const Index& out, const Index& tap, const Index& in) {
      for (int c = 0; c < g.channels; ++c) {
        const double value = x[with(in, {c})] + (dilation ? w[with(tap, {c})] : 0);
        const std::size_t o = y.offset(with(out, {c}));
        if (value > y.values[o]) winners[o] = {with(in, {c}), with(tap, {c})};
        y.values[o] = std::max(y.values[o], value);
      }
    });
    for (std::size_t o = 0; o < winners.size(); ++o) {
      d[0][winners[o].first] += dy.values[o];
      if (dilation) d[1][winners[o].second] += dy.values[o];
    }
  });
}

void check_average(const Geometry& g, int axes, const Backend& backend) {
  const Tensor input = random_floats(g.in_shape(), 1, -1, 1, backend);
  const auto op = [&](const Tensors& in) {
    if (axes == 3) return avg_pool3d(in[0], {g.window, g.strides, g.pad(3)});
    return expand_dims(avg_pool(squeeze(in[0], {1}), {{g.window[1], g.window[2]}, g.conv2d().strides, g.pad(2)}), 1);
  };
  const Array x{input};
  check_windowed(op, {input}, g.out_shape(g.channels), [&](const Array& dy, Array& y, auto& d) {
    Array count{{g.batch, g.out(0), g.out(1), g.out(2)}};
    g.for_each_tap([&](const Index& out, const Index&, const Index&) { ++count[out]; });
    g.for_each_tap([&](const Index& out, const Index&, const Index& in) {
      for (int c = 0; c < g.channels; ++c) {
        y[with(out, {c})] += x[with(in, {c})] / count[out];
        d[0][with(in, {c})] += dy[with(out, {c})] / count[out];
      }
    });
  });
}

const Backend& backend_for(std::uint32_t seed) { return seed % 3 == 0 ? small_gpu() : gpu(); }

}  // namespace

TEST_CASE("convolutions and their gradients match a reference on random geometry", "[windows]") {
  const auto seed = GENERATE(range(1U, 13U));
  CAPTURE(seed);
  const int axes = seed % 4 == 0 ? 3 : 2;
  const bool depthwise = seed % 2 == 1;
  check_convolution(random_geometry(seed, axes, true), axes, depthwise,
                    1 + static_cast<int>(seed / 2 % (depthwise ? 2 : 7)), backend_for(seed));
}

TEST_CASE("pools, dilation and their gradients match a reference on random geometry", "[windows]") {
  const auto seed = GENERATE(range(1U, 6U));
  CAPTURE(seed);
  const int axes = 2 + static_cast<int>(seed % 2);
  check_maximum(random_geometry(seed, axes, false), axes, false, backend_for(seed));
  check_maximum(random_geometry(seed + 50, 2, true), 2, true, backend_for(seed));
  check_average(random_geometry(seed + 90, axes, false), axes, backend_for(seed));
}

TEST_CASE("the usual layers match a reference", "[windows]") {
  const int stride = GENERATE(1, 2);
  const Geometry g{.batch = 2,
                   .channels = 8,
                   .size = {1, 5, 19},
                   .window = {1, 3, 3},
                   .strides = {1, stride, stride},
                   .before = {0, 1, 1},
                   .after = {0, 1, 1}};
  check_convolution(g, 2, false, 5, gpu());
  check_convolution(g, 2, true, 1, gpu());
  check_convolution({.batch = 2, .channels = 6, .size = {1, 3, 11}, .strides = {1, stride, stride}}, 2, false, 9,
                    gpu());
}

TEST_CASE("an average over whole images matches a reference", "[windows]") {
  check_average({.batch = 2, .channels = 5, .size = {1, 3, 7}, .window = {1, 3, 7}}, 2, gpu());
}

TEST_CASE("a window of 300 by 300 is summed and searched in full", "[windows][size]") {
  const Geometry g{.size = {1, 300, 301}, .window = {1, 300, 300}};
  check_average(g, 2, gpu());
  check_maximum(g, 2, false, gpu());
  check_convolution(g, 2, false, 1, gpu());
}

TEST_CASE("a convolution sums over 140,000 channels", "[windows][size]") {
  const Tensor y = conv2d(gpu().ones({1, 1, 2, 140'001}), gpu().ones({1, 2, 140'001, 1}));
  CHECK(matches(y, {1, 1, 1, 1}, {280'002}, {0, 0}));
}

TEST_CASE("each form of padding gives TensorFlow's geometry", "[windows]") {
  const auto info = [](int size, const Padding& pad) {
    const Conv2DInfo conv = compute_conv2d_info({1, size, size, 1}, {.filter_size = 3, .strides = 4, .pad = pad}, 1);
    return std::pair{conv.out_size[1], conv.pad_before[1]};
  };
  CHECK(info(9, Padding::same()) == std::pair{3, 1});
  CHECK(info(8, Padding::same()) == std::pair{2, 0});
  CHECK(info(9, Padding::valid()) == std::pair{2, 0});
  CHECK(info(2, Padding::valid()) == std::pair{0, 0});
  CHECK(info(7, Padding::uniform(1, Rounding::round)) == std::pair{3, 1});
  CHECK(info(6, Padding::uniform(1, Rounding::round)) == std::pair{2, 1});
  CHECK(info(6, Padding::uniform(1, Rounding::ceil)) == std::pair{3, 1});
}

TEST_CASE("channels first, one axis and erosion agree with the plain forms", "[windows]") {
  const Tensor x = random_floats({2, 4, 9, 3}, 1);
  const Tensor w = random_floats({1, 3, 3, 2}, 2);
  const Tensor y = conv2d(x, w, {.pad = Padding::same()});
  const Tensor first =
      conv2d(transpose(x, {0, 3, 1, 2}), w, {.pad = Padding::same(), .data_format = DataFormat::channels_first});
  CHECK(all_close(transpose(first, {0, 2, 3, 1}), y));
  CHECK(all_close(conv1d(reshape(x, {8, 9, 3}), squeeze(w, {0}), {.pad = Padding::uniform(1)}), reshape(y, {8, 9, 2})));
  CHECK(all_close(separable_conv2d(x, gpu().ones({1, 1, 3, 1}), gpu().ones({1, 1, 3, 1})), sum(x, 3, true)));
  const Tensor row = gpu().tensor({1, 1, 3, 1}, {5.0F, 1.0F, 4.0F});
  CHECK(matches(erosion2d(row, gpu().tensor({1, 2, 1}, {0.0F, 2.0F})), {1, 1, 2, 1}, {1, -1}));
}

TEST_CASE("max pools keep NaN and -Infinity, and say where the maxima lie", "[windows]") {
  const Tensor x = gpu().tensor({2, 1, 4, 1}, {-INFINITY, -INFINITY, -3e38F, -INFINITY, 1.0F, -NAN, -0.0F, 0.0F});
  const auto [values, indices] = max_pool_with_argmax(x, {{1, 2}, 2}, true);
  CHECK(matches(values, {2, 1, 2, 1}, {-INFINITY, -3e38F, NAN, 0}));
  CHECK(matches(indices, {2, 1, 2, 1}, {0, 2, 5, 6}));
  CHECK(matches(max_pool_with_argmax(x, {{1, 2}, 2}).indices, {2, 1, 2, 1}, {0, 2, 1, 2}));
}

TEST_CASE("windowed ops have gradients of gradients", "[windows][grad]") {
  const Tensor x = gpu().tensor({1, 2, 3, 1}, {0.1F, 0.9F, -0.5F, 0.4F, -0.8F, 0.6F});
  const Tensor w = gpu().tensor({1, 2, 1, 1}, {0.3F, 0.15F});
  const std::vector<std::function<Tensor(const Tensor&, const Tensor&)>> ops{
      [](const Tensor& a, const Tensor& b) { return conv2d(a, b); },
      [](const Tensor& a, const Tensor& b) { return depthwise_conv2d(a, b); },
      [](const Tensor& a, const Tensor& b) { return dilation2d(a, squeeze(b, {3})); },
      [](const Tensor& a, const Tensor& b) {
        return max_pool(a, {{1, 2}}) * sum(b);
      },
      [](const Tensor& a, const Tensor& b) {
        return max_pool_with_argmax(a, {{1, 2}}).values * sum(b);
      },
      [](const Tensor& a, const Tensor& b) {
        return avg_pool(a, {{1, 2}}) * sum(b);
      }};
  for (const auto& op : ops) {
    const auto gradient_size = [&](const Tensors& in) {
      const Tensors first = grad([&](const Tensors& xs) { return sum(square(op(xs[0], xs[1]))); }, in);
      return sum(square(first[0])) + sum(square(first[1]));
    };
    CHECK(check_gradients(gradient_size, {x, w}));
  }
}

TEST_CASE("an empty convolution has gradients of zeros", "[windows]") {
  const Tensor w = random_floats({3, 3, 2, 2}, 1);
  const Tensors gradients =
      grad([](const Tensors& in) { return sum(conv2d(in[0], in[1])); }, {random_floats({1, 2, 5, 2}, 2), w});
  CHECK(matches(gradients[0], Array{Shape{1, 2, 5, 2}}));
  CHECK(matches(gradients[1], Array{w.shape()}));
}

TEST_CASE("an epilogue gives what separate ops give", "[windows]") {
  const Tensor x = random_floats({2, 3, 11, 4}, 1);
  const Tensor w = random_floats({3, 3, 4, 4}, 2);
  const Tensor gate = random_floats({2, 1, 1, 4}, 3);
  const Conv2DOptions same{.pad = Padding::same()};
  const Formula epilogue{.operands = {{"gate", gate}, {"skip", x}}, .code = "result = value * gate + skip;"};
  CHECK(all_close(conv2d_then(x, w, same, epilogue), conv2d(x, w, same) * gate + x));
}

TEST_CASE("windowed ops refuse bad arguments before any draw", "[windows]") {
  const Tensor x = random_floats({1, 4, 4, 3}, 1);
  const Tensor w = random_floats({2, 2, 3, 1}, 2);
  const std::int64_t draws = gpu().statistics().draws;
  CHECK(refuses([&] { conv2d(x, random_floats({2, 2, 5, 1}, 1)); }, {"Conv2D", "filter", "5 input channels", "the 3"}));
  CHECK(refuses([&] { conv3d(x, w); }, {"Conv3D", "x has shape [1,4,4,3]", "rank 5"}));
  CHECK(refuses([&] { conv2d(x, random_ints(w.shape(), 1, 0, 1)); }, {"filter", "int32", "float32"}));
  CHECK(refuses([&] { depthwise_conv2d_transpose(x, w, x.shape()); }, {"dy has shape [1,4,4,3]", "[1,3,3,3]"}));
  CHECK(refuses([&] { max_pool(x, {.filter_size = 2, .strides = {1, 0}}); }, {"MaxPool", "strides is [1,0]"}));
  CHECK(refuses([&] { avg_pool(x, {.filter_size = 2, .pad = Padding::uniform(-1)}); }, {"AvgPool", "pad", "-1"}));
  CHECK(refuses([&] { dilation2d(x, random_floats({2, 2, 1}, 1)); }, {"Dilation2D", "[2,2,1]", "[2,2,3]"}));
  CHECK(refuses([&] { conv2d(x, w, {.pad = Padding::uniform(100'000)}); }, {"Conv2D", "limit"},
                ErrorCode::resource_exhausted));
  CHECK(gpu().statistics().draws == draws);
}

}  // namespace fragflow::test
