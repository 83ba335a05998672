#include "programs/warp.h"

#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/resize.h"

namespace fragflow {
namespace {

Tensor sample_images(const Tensor& images, const Tensor& points, Interpolation interpolation,
                     const std::vector<float>& fill) {
  const int channels = images.shape()[3];
  const Tensor outside =
      images.backend().tensor({channels}, fill.size() == 1 ? std::vector<float>(channels, fill[0]) : fill);
  if (images.elements() == 0) return broadcast_to(outside, with_length(points.shape(), 3, channels));
  return run(SampleImageProgram{images.shape(), points.shape(), interpolation}, {images, points, outside});
}

void read_interpolation(AttrReader& in, std::string_view name, Interpolation& interpolation) {
  in.choice(name, interpolation, {{"nearest", Interpolation::nearest}, {"bilinear", Interpolation::bilinear}});
}

struct CropAttrs : CropAndResizeOptions {};

void fields(AttrReader& in, CropAttrs& attrs) {
  in.required("cropSize", attrs.crop_size).optional("extrapolationValue", attrs.fill_value);
  read_interpolation(in, "method", attrs.interpolation);
}

TensorType crop_type(const Tensor& image, const Tensor& boxes, const Tensor& box_indices, const CropAttrs& attrs) {
  expect_rank("boxes", boxes.shape(), 2);
  const int count = boxes.shape()[0];
  expect_shape("boxes", boxes, {count, 4});
  expect_dtype("boxes", boxes, kFloat);
  expect_shape("boxInd", box_indices, {count});
  expect_dtype("boxInd", box_indices, kInt);
  expect_rank("image", image.shape(), 4);
  return {DType::float32, with_image_size(with_length(image.shape(), 0, count), "cropSize", attrs.crop_size)};
}

// Where each pixel of the `output` lies in the `images`. `geometry` is the op's other inputs.
Tensor warp_points(const Shape& images, const TensorType& output, const Tensors& geometry, const CropAttrs& attrs) {
  return run(CropAndResizeProgram{images, output.shape[0], attrs.crop_size, attrs.interpolation}, geometry);
}

Tensor crop_kernel(const Tensor& image, const Tensors& geometry, const TensorType& result, const CropAttrs& attrs) {
  const Tensor points = warp_points(image.shape(), result, geometry, attrs);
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

TensorType transform_type(const Tensor& image, const Tensor& transforms, const TransformAttrs& attrs) {
  const Shape& images = image.shape();
  expect_rank("image", images, 4);
  const Shape shape = attrs.output_size ? with_image_size(images, "outputShape", *attrs.output_size) : images;
  if (!shapes_match(transforms.shape(), {1, 8})) expect_shape("transforms", transforms, {images[0], 8});
  expect_dtype("transforms", transforms, kFloat);
  return {DType::float32, shape};
}

Tensor warp_points(const Shape& images, const TensorType& output, const Tensors& geometry,
                   const TransformAttrs& attrs) {
  const Extent2 size{output.shape[1], output.shape[2]};
  return run(TransformProgram{images, size, attrs.interpolation, attrs.fill_mode}, geometry);
}

Tensor transform_kernel(const Tensor& image, const Tensors& geometry, const TensorType& result,
                        const TransformAttrs& attrs) {
  return sample_images(image, warp_points(image.shape(), result, geometry, attrs), attrs.interpolation,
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

TensorType rotate_type(const Tensor& image, const RotateAttrs& attrs) {
  expect_rank("image", image.shape(), 4);
  const auto fills = static_cast<int>(attrs.options.fill_value.size());
  if (fills != 1 && !lengths_match(fills, image.shape()[3])) {
    throw invalid_argument("fillValue has {} values, expected 1, or one for each of {} channels", fills,
                           image.shape()[3]);
  }
  return {DType::float32, image.shape()};
}

// The rotation as the matrix of a transform.
Tensor rotation_matrix(const Tensor& image, const RotateAttrs& attrs) {
  const float x = attrs.options.center[0] * static_cast<float>(image.shape()[2]);
  const float y = attrs.options.center[1] * static_cast<float>(image.shape()[1]);
  const float cosine = std::cos(attrs.radians);
  const float sine = std::sin(attrs.radians);
  const std::vector<float> matrix{cosine, -sine, x - x * cosine + y * sine, sine, cosine, y - x * sine - y * cosine,
                                  0,      0};
  return host_tensor({.shape = {1, 8}, .floats = matrix}, image);
}

Tensor rotate_kernel(const Tensor& image, const TensorType& result, const RotateAttrs& attrs) {
  const Tensor points = warp_points(image.shape(), result, {rotation_matrix(image, attrs)}, TransformAttrs{});
  return sample_images(image, points, Interpolation::nearest, attrs.options.fill_value);
}

Tensor flip_kernel(const Tensor& image) {
  expect_rank("image", image.shape(), 4);
  return reverse(image, {2});
}

template <typename Attrs>
struct WarpTapsAttrs {
  Shape images;
  TensorType output;
  Attrs warp;
};

template <typename Attrs>
TensorTypes warp_taps_types(const WarpTapsAttrs<Attrs>& attrs) {
  const Shape shape{span_of(attrs.output.shape, 0, 3), 4};
  return {{DType::int32, shape}, {DType::float32, shape}};
}

template <typename Attrs>
Tensors warp_taps_kernel(const Tensors& geometry, const TensorType& result, const WarpTapsAttrs<Attrs>& attrs) {
  const Tensor points = warp_points(attrs.images, attrs.output, geometry, attrs.warp);
  const auto taps = [&](DType dtype) { return run(SampleTapsProgram{attrs.images, result.shape[0], dtype}, {points}); };
  return {taps(DType::int32), taps(DType::float32)};
}

// The four pixels around each point of a warp, and their weights.
template <typename Attrs>
constexpr OpDef kWarpTaps{.name = "_WarpTaps",
                          .inputs = {"geometry..."},
                          .infer = infer<warp_taps_types<Attrs>>,
                          .run = kernel<warp_taps_kernel<Attrs>>,
                          .width = WidthRule::widens};

// The adjoint of `sample_images`: each point gives its gradient to the pixels around it.
template <typename Attrs>
Tensor spread_over_images(const Backprop& g, const Tensors& geometry, const Attrs& attrs) {
  const Shape& images = g.shape("image");
  const Tensors taps = apply_all(kWarpTaps<Attrs>, geometry, WarpTapsAttrs<Attrs>{images, g.type("output"), attrs});
  const Tensor shares = reshape(g.dy, {taps[0].shape()[0], 1, images[3]}) * expand_dims(taps[1], 2);
  return reshape(unsorted_segment_sum(shares, taps[0], span_of(images, 0, 3)), images);
}

Tensor crop_gradient(const Backprop& g) {
  return spread_over_images(g, {g.saved("boxes"), g.saved("boxInd")}, g.attrs<CropAttrs>());
}

Tensor transform_gradient(const Backprop& g) {
  return spread_over_images(g, {g.saved("transforms")}, g.attrs<TransformAttrs>());
}

Tensor rotate_gradient(const Backprop& g) {
  return spread_over_images(g, {rotation_matrix(g.dy, g.attrs<RotateAttrs>())}, TransformAttrs{});
}

constexpr OpDef kCropAndResize{.name = "CropAndResize",
                               .inputs = {"image", "boxes", "boxInd"},
                               .dtypes = kReal,
                               .infer = infer<crop_type>,
                               .run = kernel<crop_kernel>,
                               .gradients = {{"image", {"boxes", "boxInd"}, crop_gradient}},
                               .width = WidthRule::follows};

constexpr OpDef kTransform{.name = "Transform",
                           .inputs = {"image", "transforms"},
                           .infer = infer<transform_type>,
                           .run = kernel<transform_kernel>,
                           .gradients = {{"image", {"transforms"}, transform_gradient}},
                           .width = WidthRule::follows};

constexpr OpDef kRotateWithOffset{.name = "RotateWithOffset",
                                  .inputs = {"image"},
                                  .infer = infer<rotate_type>,
                                  .run = kernel<rotate_kernel>,
                                  .gradients = {{"image", {}, rotate_gradient}}};

constexpr OpDef kFlipLeftRight{
    .name = "FlipLeftRight", .inputs = {"image"}, .dtypes = kAnyDType, .run = kernel<flip_kernel>};

}  // namespace

Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, const Tensor& box_indices,
                       const CropAndResizeOptions& options) {
  return apply_op(kCropAndResize, {images, boxes, box_indices}, CropAttrs{options});
}

Tensor flip_left_right(const Tensor& images) { return apply_op(kFlipLeftRight, {images}); }

Tensor rotate(const Tensor& images, float radians, const RotateOptions& options) {
  return apply_op(kRotateWithOffset, {images}, RotateAttrs{radians, options});
}

Tensor transform(const Tensor& images, const Tensor& transforms, const TransformOptions& options) {
  return apply_op(kTransform, {images, transforms}, TransformAttrs{options});
}

void register_warp(Registry& registry) {
  registry.add({&kCropAndResize, &kTransform, &kRotateWithOffset, &kFlipLeftRight});
}

}  // namespace fragflow
