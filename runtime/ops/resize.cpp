#include "programs/resize.h"

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/reduce.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

struct ResizeAttrs {
  Extent2 size;
  ResizeOptions options;
};

void fields(AttrReader& in, ResizeOptions& options) {
  in.optional("alignCorners", options.align_corners).optional("halfPixelCenters", options.half_pixel_centers);
}

void fields(AttrReader& in, ResizeAttrs& attrs) { fields(in.required("size", attrs.size), attrs.options); }

struct ResizeGradAttrs {
  Extent2 image_size;  // Stands in for the images, so that the tape need not keep them.
  ResizeOptions options;
  std::optional<Extent2> size{};  // That of dy, said again.
};

void fields(AttrReader& in, ResizeGradAttrs& attrs) { fields(in.optional("size", attrs.size), attrs.options); }

Extent2 image_size_of(const Shape& images) { return {images[1], images[2]}; }

ResizeInfo compute_resize_info(const Shape& images, const Extent2& size, const ResizeOptions& options) {
  expect_rank("images", images, 4);
  if (images[1] < 1 || images[2] < 1)
    throw invalid_argument("images has shape {}, expected at least one pixel", images);
  if (size[0] < 1 || size[1] < 1) throw invalid_argument("size is [{},{}], expected 1 or more", size[0], size[1]);
  if (options.align_corners && options.half_pixel_centers) {
    throw invalid_argument("alignCorners and halfPixelCenters are both true, expected at most one");
  }
  const auto axis = [&](int i) {
    return ResizedAxis{images[i + 1], size[i], options.align_corners, options.half_pixel_centers};
  };
  const ResizeInfo info{images[0], axis(0), axis(1), images[3]};
  check_shape("the output", info.out_shape());
  return info;
}

template <Interpolation kMethod>
Tensor resize_kernel(const Tensor& images, const ResizeAttrs& attrs) {
  const ResizeInfo info = compute_resize_info(images.shape(), attrs.size, attrs.options);
  const Tensor x = kMethod == Interpolation::bilinear ? cast(images, DType::float32) : images;
  if (info.out_shape() == x.shape()) return view_as(x, x.shape());
  const auto within_row = [&](int block) { return info.x.length >= block ? block : 1; };
  if (kMethod == Interpolation::bilinear) return run(ResizeBilinearProgram{info, within_row(tuning_of(x).block)}, {x});
  return run(ResizeNearestNeighborProgram{info, x.dtype(), within_row(tuning_of(x).light_block)}, {x});
}

template <Interpolation kMethod>
Tensor resize_grad_kernel(const Tensor& dy, const Tensor& images, const ResizeGradAttrs& attrs) {
  expect_rank("dy", dy.shape(), 4);
  const Shape shape =
      images.defined() ? images.shape() : Shape{dy.shape()[0], attrs.image_size[0], attrs.image_size[1], dy.shape()[3]};
  const ResizeInfo info = compute_resize_info(shape, attrs.size.value_or(image_size_of(dy.shape())), attrs.options);
  expect_shape("dy", dy, info.out_shape());
  Tensor dx = dy;
  const auto carry_back = [&](int index, const ResizedAxis& axis) {
    if (axis.size == axis.length) return;
    const Shape from = dx.shape();
    const Shape view{span_of(from, 0, index), axis.length, span_of(from, index + 1, 3), info.channels};
    const Tensor parts = run(ResizeBackpropProgram{view, axis, kMethod == Interpolation::nearest}, {dx});
    dx = view_as(parts.shape()[0] > 1 ? sum(parts, 0) : parts, with_length(from, index, axis.size));
  };
  // An axis that shrinks goes first, so that the tensor between the two is no larger than both ends.
  if (info.x.length >= info.x.size) carry_back(2, info.x);
  carry_back(1, info.y);
  if (info.x.length < info.x.size) carry_back(2, info.x);
  return view_as(dx, shape);
}

// A resize and its gradient kernel are each other's gradient.
template <Interpolation kMethod>
void add_resize(Registry& registry, std::string_view name, std::string_view grad_name) {
  const auto backward = [grad_name](const Backprop& g) {
    const ResizeGradAttrs attrs{image_size_of(g.shape("images")), g.attrs<ResizeAttrs>().options};
    return run_kernel(grad_name, {g.dy, Tensor{}}, attrs);
  };
  const auto forward = [name](const Backprop& g) {
    return run_kernel(name, {g.dy}, ResizeAttrs{image_size_of(g.shape("dy")), g.attrs<ResizeGradAttrs>().options});
  };
  registry.add(KernelConfig{name, {"images"}, kReal, kernel(resize_kernel<kMethod>)});
  registry.add(GradConfig{name, {{"images", {}, backward}}});
  registry.add(KernelConfig{grad_name, {"dy", "images?"}, kFloat, kernel(resize_grad_kernel<kMethod>)});
  registry.add(GradConfig{grad_name, {{"dy", {}, forward}, {"images", {}, zero_gradient}}});
}

Tensor resize_one_or_many(std::string_view name, const Tensor& images, const ResizeAttrs& attrs) {
  if (images.rank() != 3) return run_kernel(name, {images}, attrs);
  return squeeze(run_kernel(name, {expand_dims(images)}, attrs), {0});
}

}  // namespace

Tensor resize_bilinear(const Tensor& images, const Extent2& size, const ResizeOptions& options) {
  return resize_one_or_many("ResizeBilinear", images, {size, options});
}

Tensor resize_nearest_neighbor(const Tensor& images, const Extent2& size, const ResizeOptions& options) {
  return resize_one_or_many("ResizeNearestNeighbor", images, {size, options});
}

void register_resize(Registry& registry) {
  add_resize<Interpolation::bilinear>(registry, "ResizeBilinear", "ResizeBilinearGrad");
  add_resize<Interpolation::nearest>(registry, "ResizeNearestNeighbor", "ResizeNearestNeighborGrad");
}

}  // namespace fragflow
