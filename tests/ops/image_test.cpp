#include "fragflow/image.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fragflow/autodiff.h"
#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"
#include "tests/support/moved.h"

namespace fragflow::test {
namespace {

struct ImagePoint {
  int image;
  double y;
  double x;
};

// Interpolates between the pixels around each output's point. Those outside are `fill`.
Array interpolated(const Tensor& images, const Shape& shape, double fill,
                   const std::function<ImagePoint(const Index&)>& point_of) {
  const Array pixels{images};
  Array result{shape};
  for_each_index(shape, [&](const Index& at) {
    const ImagePoint point = point_of(at);
    for (int tap = 0; tap < 4; ++tap) {
      const int y = static_cast<int>(std::floor(point.y)) + tap / 2;
      const int x = static_cast<int>(std::floor(point.x)) + tap % 2;
      const bool inside = y >= 0 && y < pixels.shape[1] && x >= 0 && x < pixels.shape[2];
      result[at] += (1 - std::abs(point.y - y)) * (1 - std::abs(point.x - x)) *
                    (inside ? pixels[{point.image, y, x, at[3]}] : fill);
    }
  });
  return result;
}

double resized_position(int i, int size, int length, const ResizeOptions& options) {
  if (options.align_corners) return length == 1 ? 0 : 1.0 * i * (size - 1) / (length - 1);
  return options.half_pixel_centers ? (i + 0.5) * size / length - 0.5 : 1.0 * i * size / length;
}

}  // namespace

TEST_CASE("resizes match a host reference on every grid", "[image][reports]") {
  const ResizeOptions options =
      GENERATE(ResizeOptions{}, ResizeOptions{.align_corners = true}, ResizeOptions{.half_pixel_centers = true});
  // No pixel of these lies at a tie for the nearest, unless float32 holds the scale exactly.
  const Extent2 size = GENERATE(Extent2{10, 18}, Extent2{8, 12}, Extent2{2, 4}, Extent2{1, 32});
  const Backend& backend = GENERATE(true, false) ? gpu() : small_gpu();
  CAPTURE(options.align_corners, options.half_pixel_centers, size[0], size[1]);
  const Tensor x = random_floats({2, 5, 9, 6}, 1, -1, 1, backend);
  const Shape shape{2, size[0], size[1], 6};
  const auto position = [&](const Index& at, int axis) {
    return resized_position(at[axis], x.shape()[axis], shape[axis], options);
  };
  CHECK(
      matches(resize_bilinear(x, size, options), interpolated(x, shape, 0, [&](const Index& at) {
                return ImagePoint{at[0], std::clamp(position(at, 1), 0.0, 4.0), std::clamp(position(at, 2), 0.0, 8.0)};
              })));
  const double shift = options.align_corners || options.half_pixel_centers ? 0.5 : 0;
  CHECK(matches(resize_nearest_neighbor(x, size, options), moved(x, shape, 0, [&](const Index& at) {
                  return Index{at[0], static_cast<int>(position(at, 1) + shift),
                               static_cast<int>(position(at, 2) + shift), at[3]};
                })));
}

TEST_CASE("the gradients of resizes match finite differences", "[image][grad][reports]") {
  const ResizeOptions options =
      GENERATE(ResizeOptions{}, ResizeOptions{.align_corners = true}, ResizeOptions{.half_pixel_centers = true});
  const Extent2 size = GENERATE(Extent2{11, 3}, Extent2{2, 9});
  const auto resize = GENERATE(&resize_bilinear, &resize_nearest_neighbor);
  CHECK(has_two_gradients([&](const Tensor& x) { return resize(x, size, options); }, random_floats({4, 5, 3}, 1)));
}

TEST_CASE("a pixel may be enlarged more times than a shader may loop", "[image][grad]") {
  const auto widen = [](const Tensors& x) { return Tensors{resize_nearest_neighbor(x[0], {1, 1 << 17})}; };
  const Tensor dx = vjp(widen, {gpu().ones({1, 1, 2, 1})}, {gpu().ones({1, 1, 1 << 17, 1})})[0];
  CHECK(matches(dx, {1, 1, 2, 1}, {1 << 16, 1 << 16}, {0, 0}));
}

TEST_CASE("crop_and_resize samples boxes, flipped and overhanging ones too", "[image]") {
  const Tensor x = random_floats({2, 7, 6, 5}, 1);
  const std::vector<float> corners{0, 0, 1, 1, 0.9F, 0.8F, 0.1F, 0.3F, -0.35F, 0.45F, 0.6F, 1.4F, 0, 0, 1, 1};
  const Tensor boxes = gpu().tensor({4, 4}, corners);
  const Index images{1, 0, 1, 2};
  const Interpolation method = GENERATE(Interpolation::bilinear, Interpolation::nearest);
  const auto crop = [&](const Tensor& from) {
    return crop_and_resize(from, boxes, gpu().tensor({4}, images),
                           {.crop_size = {4, 8}, .interpolation = method, .fill_value = 3});
  };
  CHECK(matches(crop(x), interpolated(x, {4, 4, 8, 5}, 3, [&](const Index& at) {
                  const float* box = &corners[4 * at[0]];
                  const double y = 6 * std::lerp(double{box[0]}, double{box[2]}, at[1] / 3.0);
                  const double column = 5 * std::lerp(double{box[1]}, double{box[3]}, at[2] / 7.0);
                  if (images[at[0]] > 1 || y < 0 || y > 6 || column < 0 || column > 5) return ImagePoint{0, -9, -9};
                  if (method == Interpolation::nearest)
                    return ImagePoint{images[at[0]], std::round(y), std::round(column)};
                  return ImagePoint{images[at[0]], y, column};
                })));
  CHECK(has_two_gradients(crop, x));
}

TEST_CASE("transform applies a projection", "[image]") {
  const Tensor x = random_floats({2, 5, 6, 3}, 1);
  const Tensor matrix = gpu().tensor({1, 8}, {0.9F, 0.3F, -1.2F, -0.2F, 1.1F, 0.4F, 0.02F, -0.03F});
  const auto warp = [&](const Tensor& from) {
    return transform(from, matrix,
                     {.interpolation = Interpolation::bilinear, .fill_value = 2, .output_size = Extent2{4, 9}});
  };
  CHECK(matches(
      warp(x), interpolated(x, {2, 4, 9, 3}, 2, [](const Index& at) {
        const double depth = 0.02 * at[2] - 0.03 * at[1] + 1;
        return ImagePoint{at[0], (-0.2 * at[2] + 1.1 * at[1] + 0.4) / depth, (0.9 * at[2] + 0.3 * at[1] - 1.2) / depth};
      })));
  CHECK(has_two_gradients(warp, x));
}

TEST_CASE("transform extends an image as its fill mode says", "[image]") {
  const Tensor row = gpu().tensor({1, 1, 4, 1}, {1.0F, 2.0F, 3.0F, 4.0F});
  const Tensor shift = gpu().tensor({1, 8}, {1.0F, 0.0F, -2.0F, 0.0F, 1.0F, 0.0F, 0.0F, 0.0F});
  const auto extended = [&](FillMode mode) {
    return reshape(transform(row, shift, {.fill_mode = mode, .output_size = Extent2{1, 8}}), {8});
  };
  CHECK(matches(extended(FillMode::constant), {8}, {0, 0, 1, 2, 3, 4, 0, 0}));
  CHECK(matches(extended(FillMode::reflect), {8}, {2, 1, 1, 2, 3, 4, 4, 3}));
  CHECK(matches(extended(FillMode::wrap), {8}, {3, 4, 1, 2, 3, 4, 1, 2}));
  CHECK(matches(extended(FillMode::nearest), {8}, {1, 1, 1, 2, 3, 4, 4, 4}));
}

TEST_CASE("images turn counter-clockwise and flip", "[image]") {
  const Tensor x = random_floats({1, 4, 4, 2}, 1);
  const auto turn = [](const Tensor& from) {
    return rotate(from, std::numbers::pi_v<float> / 2, {.fill_value = {7, 8}});
  };
  Array expected = moved(x, x.shape(), 7, [](const Index& at) { return Index{0, at[2], 4 - at[1], at[3]}; });
  for (int column = 0; column < 4; ++column) expected[{0, 0, column, 1}] = 8;
  CHECK(matches(turn(x), expected));
  CHECK(has_two_gradients(turn, x));
  CHECK(matches(flip_left_right(x), moved(x, x.shape(), 0, [](const Index& at) {
                  return Index{0, at[1], 3 - at[2], at[3]};
                })));
}

TEST_CASE("image ops refuse bad arguments", "[image]") {
  const Tensor x = random_floats({1, 2, 2, 3}, 1);
  const Tensor boxes = gpu().zeros({2, 4});
  CHECK(refuses([&] { resize_bilinear(x, {0, 2}); }, {"ResizeBilinear", "size is [0,2]"}));
  CHECK(refuses([&] { resize_bilinear(x, 3, {.align_corners = true, .half_pixel_centers = true}); }, {"alignCorners"}));
  CHECK(refuses([&] { resize_nearest_neighbor(x, 50'000); }, {"ResizeNearestNeighbor", "limit"},
                ErrorCode::resource_exhausted));
  CHECK(refuses([&] { crop_and_resize(x, boxes, gpu().zeros({3}, DType::int32), {.crop_size = 2}); },
                {"CropAndResize", "boxInd", "[3]", "[2]"}));
  CHECK(refuses([&] { transform(x, boxes); }, {"Transform", "[2,4]", "[1,8]"}));
  CHECK(refuses([&] { rotate(x, 1, {.fill_value = {1, 2}}); }, {"RotateWithOffset", "3 channels"}));
  CHECK(refuses([&] { non_max_suppression(boxes, gpu().zeros({2}), {.iou_threshold = 2}); }, {"iouThreshold is 2"}));
}

}  // namespace fragflow::test
