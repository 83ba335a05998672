#include "programs/warp.h"

#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// Checks the images and the size of a result with `count` images.
void check_warp(const Shape& images, std::string_view size_name, const Extent2& size, std::optional<int> count = {}) {
  expect_rank("image", images, 4);
  if (size[0] < 1 || size[1] < 1)
    throw invalid_argument("{} is [{},{}], expected 1 or more", size_name, size[0], size[1]);
  check_shape("the output", {count.value_or(images[0]), size[0], size[1], images[3]});
}

Tensor sample_images(const Tensor& images, const Tensor& points, Interpolation interpolation,
                     const std::vector<float>& fill) {
  const int channels = images.shape()[3];
  const Tensor outside =
      images.backend().tensor({channels}, fill.size() == 1 ? std::vector<float>(channels, fill[0]) : fill);
  if (images.elements() == 0) return broadcast_to(outside, with_length(points.shape(), 3, channels));
  return run(SampleImageProgram{images.shape(), points.shape(), interpolation}, {images, points, outside});
}

// The adjoint of `sample_images`: each point gives its gradient to the pixels around it.
Tensor spread_over_images(const Backprop& g, const Tensor& points) {
  const Shape& images = g.shape("image");
  const int count = span_of(points.shape(), 0, 3);
  const Tensor pixels = run(SampleTapsProgram{images, count, DType::int32}, {points});
  const Tensor weights = run(SampleTapsProgram{images, count, DType::float32}, {points});
  const Tensor shares = reshape(g.dy, {count, 1, images[3]}) * reshape(weights, {count, 4, 1});
  return reshape(unsorted_segment_sum(shares, pixels, span_of(images, 0, 3)), images);
}

void read_interpolation(AttrReader& in, std::string_view name, Interpolation& interpolation) {
  in.choice(name, interpolation, {{"nearest", Interpolation::nearest}, {"bilinear", Interpolation::bilinear}});
}

struct CropAttrs : CropAndResizeOptions {};

void fields(AttrReader& in, CropAttrs& attrs) {
  in.required("cropSize", attrs.crop_size).optional("extrapolationValue", attrs.fill_value);
  read_interpolation(in, "method", attrs.interpolation);
}

Tensor crop_points(const Shape& images, const Tensor& boxes, const Tensor& box_indices, const CropAttrs& attrs) {
  expect_rank("boxes", boxes.shape(), 2);
  const int count = boxes.shape()[0];
  expect_shape("boxes", boxes, {count, 4});
  expect_dtype("boxes", boxes, kFloat);
  expect_shape("boxInd", box_indices, {count});
  expect_dtype("boxInd", box_indices, kInt);
  check_warp(images, "cropSize", attrs.crop_size, count);
  return run(CropAndResizeProgram{images, count, attrs.crop_size, attrs.interpolation}, {boxes, box_indices});
}

Tensor crop_kernel(const Tensor& image, const Tensor& boxes, const Tensor& box_indices, const CropAttrs& attrs) {
  const Tensor points = crop_points(image.shape(), boxes, box_indices, attrs);
  return sample_images(cast(image, DType::float32), points, attrs.interpolation, {attrs.fill_value});
}

struct TransformAttrs : TransformOptions {};

void fields(AttrReader& in, TransformAttrs& attrs) {
  read_interpolation(in, "interpolation", attrs.interpolation);
  in.choice("fillMode", attrs.fill_mode,
            {{"constant", FillMode::constant},
             {"reflect", FillMode::reflect},
             {"wrap", FillMode::wrap},
             {"nearest", FillMode::nearest}});
  in.optional("fillValue", attrs.fill_value).optional("outputShape", attrs.output_size);
}

Tensor transform_points(const Shape& images, const Tensor& transforms, const TransformOptions& options) {
  expect_rank("image", images, 4);
  const Extent2 size = options.output_size.value_or(Extent2{images[1], images[2]});
  if (options.output_size) check_warp(images, "outputShape", size);
  if (transforms.shape() != Shape{1, 8}) expect_shape("transforms", transforms, {images[0], 8});
  expect_dtype("transforms", transforms, kFloat);
  return run(TransformProgram{images, size, options.interpolation, options.fill_mode}, {transforms});
}

Tensor transform_kernel(const Tensor& image, const Tensor& transforms, const TransformAttrs& attrs) {
  return sample_images(image, transform_points(image.shape(), transforms, attrs), attrs.interpolation,
                       {attrs.fill_value});
}

struct RotateAttrs {
  float radians = 0;
  RotateOptions options;
};

void fields(AttrReader& in, RotateAttrs& attrs) {
  std::vector<float> center{0.5F};
  in.required("radians", attrs.radians).optional("fillValue", attrs.options.fill_value).optional("center", center);
  if (center.empty() || center.size() > 2)
    throw invalid_argument("center has {} values, expected 1 or 2", center.size());
  attrs.options.center = {center.front(), center.back()};
}

Tensor rotation_points(const Backend& backend, const Shape& images, const RotateAttrs& attrs) {
  expect_rank("image", images, 4);
  const float x = attrs.options.center[0] * static_cast<float>(images[2]);
  const float y = attrs.options.center[1] * static_cast<float>(images[1]);
  const float cosine = std::cos(attrs.radians);
  const float sine = std::sin(attrs.radians);
  const FullPrecision full_precision{backend};
  const Tensor matrix = backend.tensor(
      {1, 8}, {cosine, -sine, x - x * cosine + y * sine, sine, cosine, y - x * sine - y * cosine, 0.0F, 0.0F});
  return transform_points(images, matrix, {});
}

Tensor rotate_kernel(const Backend& backend, const Tensor& image, const RotateAttrs& attrs) {
  expect_rank("image", image.shape(), 4);
  const std::vector<float>& fill = attrs.options.fill_value;
  if (fill.size() != 1 && std::ssize(fill) != image.shape()[3]) {
    throw invalid_argument("fillValue has {} values, expected 1, or one for each of {} channels", fill.size(),
                           image.shape()[3]);
  }
  return sample_images(image, rotation_points(backend, image.shape(), attrs), Interpolation::nearest, fill);
}

Tensor flip_kernel(const Tensor& image) {
  expect_rank("image", image.shape(), 4);
  return reverse(image, {2});
}

}  // namespace

Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, const Tensor& box_indices,
                       const CropAndResizeOptions& options) {
  return run_kernel("CropAndResize", {images, boxes, box_indices}, CropAttrs{options});
}

Tensor flip_left_right(const Tensor& images) { return run_kernel("FlipLeftRight", {images}); }

Tensor rotate(const Tensor& images, float radians, const RotateOptions& options) {
  return run_kernel("RotateWithOffset", {images}, RotateAttrs{radians, options});
}

Tensor transform(const Tensor& images, const Tensor& transforms, const TransformOptions& options) {
  return run_kernel("Transform", {images, transforms}, TransformAttrs{options});
}

void register_warp(Registry& registry) {
  add_linear(registry, {"CropAndResize", {"image", "boxes", "boxInd"}, kReal, kernel(crop_kernel)},
             [](const Backprop& g) {
               return spread_over_images(
                   g, crop_points(g.shape("image"), g.saved("boxes"), g.saved("boxInd"), g.attrs<CropAttrs>()));
             });
  add_linear(registry, {"Transform", {"image", "transforms"}, kFloat, kernel(transform_kernel)}, [](const Backprop& g) {
    return spread_over_images(g, transform_points(g.shape("image"), g.saved("transforms"), g.attrs<TransformAttrs>()));
  });
  add_linear(registry, {"RotateWithOffset", {"image"}, kFloat, kernel(rotate_kernel)}, [](const Backprop& g) {
    return spread_over_images(g, rotation_points(g.dy.backend(), g.shape("image"), g.attrs<RotateAttrs>()));
  });
  add_composite(registry, {"FlipLeftRight", {"image"}, kAnyDType, kernel(flip_kernel)});
}

}  // namespace fragflow
