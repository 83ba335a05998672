#include "runtime/ops/resize.h"

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "programs/resize.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"

namespace fragflow {

void fields(AttrReader& in, ResizeOptions& options) {
  in.optional("alignCorners", options.align_corners).optional("halfPixelCenters", options.half_pixel_centers);
}

void fields(AttrReader& in, ResizeAttrs& attrs) { fields(in.required("size", attrs.size), attrs.options); }

namespace {

enum class ResizeMethod { nearest, bilinear, filtered };

struct ResizeGradAttrs {
  Extent2 image_size;  // Stands in for the images, so that the tape need not keep them.
  ResizeOptions options;
  ResampleFilter filter{};
  std::optional<Extent2> size{};  // That of dy, said again.
};

void fields(AttrReader& in, ResizeGradAttrs& attrs) { fields(in.optional("size", attrs.size), attrs.options); }

Extent2 image_size_of(const Shape& images) { return {images[1], images[2]}; }

Shape resized_shape(const Shape& images, const Extent2& size, const ResizeOptions& options) {
  expect_rank("images", images, 4);
  if (images[1] == 0 || images[2] == 0)
    throw invalid_argument("images has shape {}, expected at least one pixel", images);
  if (options.align_corners && options.half_pixel_centers) {
    throw invalid_argument("alignCorners and halfPixelCenters are both true, expected at most one");
  }
  return with_image_size(images, "size", size);
}

ResizeInfo resize_info(const Shape& images, const Shape& resized, const ResizeOptions& options) {
  const auto axis = [&](int i) {
    return ResizedAxis{images[i], resized[i], options.align_corners, options.half_pixel_centers};
  };
  return {images[0], axis(1), axis(2), images[3]};
}

/// Takes images to `shape` an axis at a time, by `step(x, view, axis)` with x seen as `[outer, pixels, rows,
/// channels]`.
template <typename Step>
Tensor by_axes(Tensor x, const ResizeInfo& info, const Shape& shape, bool skips_equal_axes, Step step) {
  // An axis that shrinks goes first, so that the tensor between the two is no larger than both ends.
  const bool width_first = shape[2] <= x.shape()[2];
  for (const int index : {width_first ? 2 : 1, width_first ? 1 : 2}) {
    const Shape from = x.shape();
    if (skips_equal_axes && from[index] == shape[index]) continue;
    const Shape view{span_of(from, 0, index), from[index], span_of(from, index + 1, 3), info.channels};
    x = view_as(step(x, view, index == 1 ? info.y : info.x), with_length(from, index, shape[index]));
  }
  return view_as(x, shape);
}

Tensor resample(const Tensor& images, const ResizeInfo& info, const Shape& shape, const ResampleFilter& filter,
                Direction direction) {
  const bool blurs =
      filter.kind == ResampleFilter::Kind::mitchell_cubic || filter.kind == ResampleFilter::Kind::gaussian;
  return by_axes(images, info, shape, !blurs, [&](const Tensor& x, const Shape& view, const ResizedAxis& axis) {
    const Tensor totals = run(x.backend(), ResampleTotalsProgram{axis, filter}, {});
    return run(ResampleProgram{view, axis, filter, direction}, {x, totals});
  });
}

template <ResizeMethod kMethod>
TensorType resize_type(const Tensor& images, const ResizeAttrs& attrs) {
  return {kMethod != ResizeMethod::nearest ? DType::float32 : images.dtype(),
          resized_shape(images.shape(), attrs.size, attrs.options)};
}

template <ResizeMethod kMethod>
Tensor resize_kernel(const Tensor& images, const TensorType& result, const ResizeAttrs& attrs) {
  const ResizeInfo info = resize_info(images.shape(), result.shape, attrs.options);
  const Tensor x = kMethod != ResizeMethod::nearest ? cast(images, DType::float32) : images;
  if (kMethod == ResizeMethod::filtered) return resample(x, info, result.shape, attrs.filter, Direction::forward);
  if (result.shape == x.shape()) return view_as(x, x.shape());
  const auto within_row = [&](int block) { return info.x.length >= block ? block : 1; };
  if (kMethod == ResizeMethod::bilinear)
    return run(ResizeBilinearProgram{info, within_row(tuning_of(x).windows.block)}, {x});
  return run(ResizeNearestNeighborProgram{info, x.dtype(), within_row(tuning_of(x).light.block)}, {x});
}

TensorType resize_grad_type(const Tensor& dy, const Tensor& images, const ResizeGradAttrs& attrs) {
  expect_rank("dy", dy.shape(), 4);
  const Shape shape =
      images.defined() ? images.shape() : Shape{dy.shape()[0], attrs.image_size[0], attrs.image_size[1], dy.shape()[3]};
  expect_shape("dy", dy, resized_shape(shape, attrs.size.value_or(image_size_of(dy.shape())), attrs.options));
  return {DType::float32, shape};
}

template <ResizeMethod kMethod>
Tensor resize_grad_kernel(const Tensor& dy, const TensorType& result, const ResizeGradAttrs& attrs) {
  const ResizeInfo info = resize_info(result.shape, dy.shape(), attrs.options);
  if (kMethod == ResizeMethod::filtered) return resample(dy, info, result.shape, attrs.filter, Direction::backward);
  return by_axes(dy, info, result.shape, true, [](const Tensor& x, const Shape& view, const ResizedAxis& axis) {
    const Tensor parts = run(ResizeBackpropProgram{view, axis, kMethod == ResizeMethod::nearest}, {x});
    return parts.shape()[0] > 1 ? sum(parts, 0) : parts;
  });
}

// A resize and its gradient kernel are each other's gradient.

template <ResizeMethod kMethod>
Tensor resize_grad_gradient(const Backprop& g) {
  const auto& given = g.attrs<ResizeGradAttrs>();
  const OpDef& op = kMethod == ResizeMethod::filtered   ? kResizeFiltered
                    : kMethod == ResizeMethod::bilinear ? kResizeBilinear
                                                        : kResizeNearest;
  return apply_op(op, {g.dy}, ResizeAttrs{image_size_of(g.shape("dy")), given.options, given.filter});
}

template <ResizeMethod kMethod>
constexpr OpDef kResizeGrad{.name = kMethod == ResizeMethod::filtered   ? "ResizeBicubicGrad"
                                    : kMethod == ResizeMethod::bilinear ? "ResizeBilinearGrad"
                                                                        : "ResizeNearestNeighborGrad",
                            .inputs = {"dy", "images?"},
                            .infer = infer<resize_grad_type>,
                            .run = kernel<resize_grad_kernel<kMethod>>,
                            .gradients = {{"dy", {}, resize_grad_gradient<kMethod>}, {"images", {}, zero_gradient}}};

template <ResizeMethod kMethod>
Tensor resize_gradient(const Backprop& g) {
  const auto& given = g.attrs<ResizeAttrs>();
  const ResizeGradAttrs attrs{image_size_of(g.shape("images")), given.options, given.filter};
  return apply_op(kResizeGrad<kMethod>, {g.dy, Tensor{}}, attrs);
}

template <ResizeMethod kMethod>
constexpr OpDef resize_op(std::string_view name) {
  return {.name = name,
          .inputs = {"images"},
          .dtypes = kReal,
          .infer = infer<resize_type<kMethod>>,
          .run = kernel<resize_kernel<kMethod>>,
          .gradients = {{"images", {}, resize_gradient<kMethod>}}};
}

Tensor resize_one_or_many(const OpDef& op, const Tensor& images, const ResizeAttrs& attrs) {
  if (images.rank() != 3) return apply_op(op, {images}, attrs);
  return squeeze(apply_op(op, {expand_dims(images)}, attrs), {0});
}

}  // namespace

constexpr OpDef kResizeBilinear = resize_op<ResizeMethod::bilinear>("ResizeBilinear");
constexpr OpDef kResizeNearest = resize_op<ResizeMethod::nearest>("ResizeNearestNeighbor");
constexpr OpDef kResizeBicubic = resize_op<ResizeMethod::filtered>("ResizeBicubic");
// It has a name of its own, so that no graph takes it for TensorFlow's op.
constexpr OpDef kResizeFiltered = resize_op<ResizeMethod::filtered>("ResizeFiltered");

Shape with_image_size(const Shape& images, std::string_view size_name, const Extent2& size) {
  const auto fits = [](int length) {
    return length > 0 || (length == kUnknownLength && tracing().allows_unknown_lengths);
  };
  if (!fits(size[0]) || !fits(size[1])) {
    throw invalid_argument("{} is [{},{}], expected 1 or more", size_name, size[0], size[1]);
  }
  Shape shape{images[0], size[0], size[1], images[3]};
  expect_lengths("the output", shape);
  return shape;
}

Tensor resize_bilinear(const Tensor& images, const Extent2& size, const ResizeOptions& options) {
  return resize_one_or_many(kResizeBilinear, images, {size, options});
}

Tensor resize_nearest_neighbor(const Tensor& images, const Extent2& size, const ResizeOptions& options) {
  return resize_one_or_many(kResizeNearest, images, {size, options});
}

Tensor resize_bicubic(const Tensor& images, const Extent2& size, const ResizeOptions& options) {
  return resize_one_or_many(kResizeBicubic, images, {size, options});
}

Tensor resize_filtered(const Tensor& images, const Extent2& size, const ResampleFilter& filter) {
  return resize_one_or_many(kResizeFiltered, images, {size, {.half_pixel_centers = true}, filter});
}

void register_resize(Registry& registry) {
  registry.add({&kResizeBicubic, &kResizeGrad<ResizeMethod::filtered>});
  registry.add({&kResizeBilinear, &kResizeGrad<ResizeMethod::bilinear>});
  registry.add({&kResizeNearest, &kResizeGrad<ResizeMethod::nearest>});
}

}  // namespace fragflow
