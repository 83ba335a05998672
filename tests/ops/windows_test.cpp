#include <algorithm>
#include <cmath>
#include <random>

#include "fragflow/fragflow.h"
#include "runtime/backend/formula.h"
#include "runtime/core/apply.h"
#include "runtime/ops/conv.h"
#include "tests/support/twins.h"

namespace fragflow::test {
namespace {

/// The shape of some images or volumes, and a window over them.
struct Geometry {
  Shape input;
  twin::Walk walk;

  /// The window's shape, followed by more axes.
  Shape filter(std::initializer_list<int> more) const {
    std::vector<int> dims(walk.size.end() - (input.rank() - 2), walk.size.end());
    dims.insert(dims.end(), more);
    return dims;
  }
};

Geometry random_geometry(std::uint32_t seed, int axes, bool dilated) {
  std::mt19937 random{seed};
  const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  std::vector<int> dims{pick(1, 2), pick(1, 9)};
  twin::Walk walk;
  for (int a = 3 - axes; a < 3; ++a) {
    walk.size[a] = pick(1, 3);
    walk.stride[a] = pick(1, 3);
    walk.dilation[a] = dilated ? std::max(1, pick(0, 3)) : 1;
    const int slack = walk.dilation[a] == 1 ? walk.size[a] - 1 : 0;
    walk.sides.push_back({pick(0, slack), pick(0, slack)});
    dims.insert(dims.end() - 1, (walk.size[a] - 1) * walk.dilation[a] + pick(1, a == 2 ? 20 : 4));
  }
  return {dims, walk};
}

twin::Walk unpadded(int height, int width, int stride = 1) {
  return {.size = {1, height, width}, .stride = stride, .sides = {{0, 0}, {0, 0}}};
}

void check_convolution(const Geometry& g, bool depthwise, int filters, const Backend& backend) {
  CHECK(twin::compare(backend, [&](const twin::Input& input) {
    const twin::Twin x = input(g.input);
    return (depthwise ? twin::depthwise_conv2d : twin::conv)(x, input(g.filter({g.input[-1], filters})), g.walk);
  }));
}

/// Inputs that are rounded to quarters make ties, which must go to the first tap.
void check_maximum(const Geometry& g, bool dilation, const Backend& backend) {
  CHECK(twin::compare(backend, [&](const twin::Input& input) {
    const auto tied = [&](const Shape& shape) {
      const twin::Twin x = input(shape);
      std::vector<float> rests;
      for (const twin::Number& a : x.values) rests.push_back(static_cast<float>(-std::remainder(a.value, 0.25)));
      return twin::add(x, twin_of(backend.tensor(shape, rests)));
    };
    const twin::Twin x = tied(g.input);
    return dilation ? twin::dilation2d(x, tied(g.filter({g.input[-1]})), g.walk) : twin::max_pool(x, g.walk);
  }));
}

/// Over a large window the values and the gradient are tiny, so they are scaled up to where a fault shows.
void check_average(const Geometry& g, const Backend& backend) {
  const twin::Twin taps = twin_of(backend.scalar(static_cast<float>(g.filter({}).elements())));
  CHECK(twin::compare(
      backend, [&](const twin::Input& input) { return twin::multiply(twin::avg_pool(input(g.input), g.walk), taps); }));
}

const Backend& backend_for(std::uint32_t seed) { return seed % 3 == 0 ? small_gpu() : gpu(); }

}  // namespace

TEST_CASE("convolutions and their gradients match a reference on random geometry", "[windows]") {
  const auto seed = GENERATE(range(1U, 13U));
  CAPTURE(seed);
  const int axes = seed % 4 == 0 ? 3 : 2;
  const bool depthwise = seed % 2 == 1;
  check_convolution(random_geometry(seed, axes, true), depthwise, 1 + static_cast<int>(seed / 2 % (depthwise ? 2 : 7)),
                    backend_for(seed));
}

TEST_CASE("pools, dilation and their gradients match a reference on random geometry", "[windows]") {
  const auto seed = GENERATE(range(1U, 6U));
  CAPTURE(seed);
  const int axes = 2 + static_cast<int>(seed % 2);
  check_maximum(random_geometry(seed, axes, false), false, backend_for(seed));
  check_maximum(random_geometry(seed + 50, 2, true), true, backend_for(seed));
  check_average(random_geometry(seed + 90, axes, false), backend_for(seed));
}

TEST_CASE("the usual layers match a reference", "[windows]") {
  const int stride = GENERATE(1, 2);
  const Geometry g{{2, 5, 19, 8}, {.size = 3, .stride = stride, .sides = {{1, 1}, {1, 1}}}};
  check_convolution(g, false, 5, gpu());
  check_convolution(g, true, 1, gpu());
  check_convolution({{2, 3, 11, 6}, unpadded(1, 1, stride)}, false, 9, gpu());
}

TEST_CASE("an average over whole images matches a reference", "[windows]") {
  check_average({{2, 3, 7, 5}, unpadded(3, 7)}, gpu());
}

TEST_CASE("a window of 300 by 300 is summed and searched in full", "[windows][size]") {
  const Geometry g{{1, 300, 301, 1}, unpadded(300, 300)};
  check_average(g, gpu());
  check_maximum(g, false, gpu());
  check_convolution(g, false, 1, gpu());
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
  const Tensor fused = apply_call({.op = kConv2D, .inputs = {x, w}, .attrs = same, .epilogue = &epilogue})[0];
  CHECK(all_close(fused, conv2d(x, w, same) * gate + x));
}

TEST_CASE("a convolution's groups must agree with its shapes", "[conv]") {
  const Tensor x = gpu().ones({1, 3, 3, 6});
  CHECK(matches(conv2d(x, gpu().ones({3, 3, 2, 3}), {.groups = 3}), {1, 1, 1, 3}, {18, 18, 18}));
  CHECK(refuses(
      [&] {
        conv2d(x, gpu().ones({3, 3, 6, 3}), {.groups = 3});
      },
      {"groups is 3, expected the 1", "[3,3,6,3]"}));
  const auto dilate_in_threes = [&] { dilation2d(x, gpu().ones({3, 3, 6}), {.groups = 3}); };
  CHECK(refuses(dilate_in_threes, {"groups is 3", "6 channels"}));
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
