#include <functional>
#include <utility>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/ops/resize.h"
#include "tests/ops/math_support.h"

// The expected values are those of TensorFlow 2.19 for one line of seven pixels.

namespace fragflow::test {
namespace {

using Kind = ResampleFilter::Kind;
using Resizer = std::function<Tensor(const Tensor&, const Extent2&)>;

/// Resizes the line as a row and as a column, and compares its first pixels.
void check_resized_line(const Resizer& resize, int length, const std::vector<double>& expected) {
  const Tensor line = vector_of({3.0F, -1.0F, 4.0F, 1.0F, -5.0F, 9.0F, 2.0F});
  const auto count = static_cast<int>(expected.size());
  for (const Tensor& resized :
       {resize(reshape(line, {1, 7, 1}), {1, length}), resize(reshape(line, {7, 1, 1}), {length, 1})}) {
    CHECK(matches(slice(reshape(resized, {length}), {0}, {count}), {count}, expected, {.atol = 3e-5}));
  }
}

/// A resize is linear, so its gradient is its adjoint.
void check_resize_adjoint(const Resizer& resize) {
  for (const auto& [shape, size] :
       {std::pair{Shape{2, 5, 23, 5}, Extent2{17, 4}}, {{1, 1, 3, 1}, {6, 3}}, {{1, 9, 2, 2}, {1, 50}}}) {
    const Tensor x = random_floats(shape, 1, 0, 1);
    const Tensor y = resize(x, size);
    const Tensor dy = random_floats(y.shape(), 2, 0, 1);
    const Tensor dx = vjp([&, to = size](const Tensors& in) { return Tensors{resize(in[0], to)}; }, {x}, {dy})[0];
    CAPTURE(shape);
    CHECK(all_close(sum(x * dx), sum(y * dy), {.rtol = 1e-5, .atol = 0}));
  }
}

}  // namespace

TEST_CASE("a bicubic resize gives TensorFlow's values, and their gradient", "[resample]") {
  const auto [options, shrunk, enlarged] = GENERATE(table<ResizeOptions, std::vector<double>, std::vector<double>>(
      {{{false, false},
        {3, 3.94501, 5.04246},
        {3, -0.709917, 1.79224, 3.94501, 0.133921, -5.39533, 5.04246, 7.37829, 1.29365}},
       {{true, false}, {3, 1, 2}, {3, -0.621094, 1.40625, 4.05859, 1, -5.22266, 2.09375, 8.89062, 2}},
       {{false, true},
        {-0.0730537, 1, 7.75286},
        {3.18966, -0.0730537, 1.04313, 3.92801, 1, -4.95169, 3.12276, 7.75286, 1.66809}}}));
  CAPTURE(options.align_corners, options.half_pixel_centers);
  const Resizer resize = [own = options](const Tensor& x, const Extent2& size) { return resize_bicubic(x, size, own); };
  check_resized_line(resize, 3, shrunk);
  check_resized_line(resize, 9, enlarged);
  check_resize_adjoint(resize);
}

TEST_CASE("each filter of a resize gives TensorFlow's values, and their gradient", "[resample]") {
  const auto [filter, shrunk, enlarged] = GENERATE(table<ResampleFilter, std::vector<double>, std::vector<double>>(
      {{{Kind::area, false}, {1.42857, 0.142858, 4}, {3, 0.142857, 1.14286, 3.57143}},
       {{Kind::triangle, true}, {1.5, 0.647059, 3.5}, {3, 0.333333, 1.22222, 3.33333}},
       {{Kind::keys_cubic, true}, {1.68952, 0.351648, 3.52823}, {3.18935, -0.0714292, 1.0439, 3.92867}},
       {{Kind::mitchell_cubic, false}, {0.191147, 0.833333, 7.08451}, {2.95543, 0.191147, 1.15005, 3.51928}},
       {{Kind::mitchell_cubic, true}, {1.64477, 0.577586, 3.29119}, {2.95543, 0.191147, 1.15005, 3.51928}},
       {{Kind::lanczos3, false}, {-0.204746, 1, 8.18968}, {3.35691, -0.204747, 0.822873, 4.4563}},
       {{Kind::lanczos5, true}, {1.97589, 0.270272, 3.32858}, {3.42422, -0.0122202, 0.138793, 4.99012}},
       {{Kind::gaussian, true}, {1.4991, 0.79876, 3.19874}, {2.68062, 0.440869, 1.24564, 3.08598}}}));
  CAPTURE(filter.kind, filter.antialias);
  const Resizer resize = [own = filter](const Tensor& x, const Extent2& size) { return resize_filtered(x, size, own); };
  check_resized_line(resize, 3, shrunk);
  check_resized_line(resize, 9, enlarged);
  check_resize_adjoint(resize);
}

TEST_CASE("a filter that blurs does so at the same size too, and integers become floats", "[resample]") {
  const Tensor spike = small_gpu().tensor({1, 5, 1}, {0, 0, 18, 0, 0});
  CHECK(matches(resize_filtered(spike, {1, 5}, {Kind::mitchell_cubic}), {1, 5, 1}, {0, 1, 16, 1, 0}));
  CHECK(resize_bicubic(spike, {1, 5}).dtype() == DType::float32);
  CHECK(matches(resize_bicubic(spike, {1, 5}), Array{spike}));
}

TEST_CASE("a filtered resize has second derivatives", "[resample][grad]") {
  const auto resize = [](const Tensors& x) { return resize_filtered(x[0], {2, 5}, {Kind::lanczos3, true}); };
  CHECK(check_two_orders(resize, {random_floats({1, 4, 3, 1}, 1)}));
}

}  // namespace fragflow::test
