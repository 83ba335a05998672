#include <algorithm>
#include <cmath>

#include "programs/interop.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/frames/frame_source.h"

// Each method is an op, so that a tape knows that it has no gradient.

namespace fragflow {
namespace {

Tensor region_tensor(const FrameViewOptions& options) {
  const Tensor* tensor = std::get_if<Tensor>(&options.region);
  return tensor != nullptr ? *tensor : Tensor{};
}

void check_view_region(const FrameRegion& region) {
  const auto [x, y, width, height, radians] = region;
  const std::array values{x, y, width, height, radians};
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }) || width <= 0 || height <= 0) {
    throw invalid_argument("region is [{}], expected finite values, with a width and a height above 0",
                           fmt::join(values, ","));
  }
}

void check_view_region(const Tensor& regions, const Backend& backend) {
  if (!regions.defined()) throw invalid_argument("region is an undefined tensor, expected [5] or [regions,5]");
  if (regions.rank() < 1 || regions.rank() > 2 || regions.shape()[-1] != 5) {
    throw invalid_argument("region has shape {}, expected [5] or [regions,5]", regions.shape());
  }
  expect_dtype("region", regions, kFloat);
  if (regions.backend() != backend) throw invalid_argument("region belongs to another backend than the frame");
}

FrameGeometry geometry_of(const InputFrame& frame, const FrameViewOptions& options) {
  const auto width = static_cast<float>(frame.width());
  const auto height = static_cast<float>(frame.height());
  FrameGeometry geometry{.frame_size = {frame.width(), frame.height()},
                         .view_size = {options.size[1], options.size[0]},
                         .flip = options.flip,
                         .quarter_turns = options.quarter_turns,
                         .mirror = options.mirror,
                         .fit = options.fit};
  if (const Tensor regions = region_tensor(options); regions.defined()) {
    geometry.regions = regions.rank() == 1 ? 1 : regions.shape()[0];
  } else {
    const auto* region = std::get_if<FrameRegion>(&options.region);
    geometry.region = region != nullptr ? *region : FrameRegion{width / 2, height / 2, width, height};
  }
  return geometry;
}

/// The regions, if they are a tensor, and the other input, if there is one.
Tensors view_inputs(const Tensor& regions, const Tensor& other) {
  Tensors inputs{regions, other};
  std::erase_if(inputs, [](const Tensor& input) { return !input.defined(); });
  return inputs;
}

std::array<float, 4> for_each_channel(std::string_view name, const std::vector<float>& values, int channels,
                                      float spare) {
  if ((values.size() != 1 && std::ssize(values) != channels) ||
      !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw invalid_argument("{} is [{}], expected one finite value, or one for each of {} channels", name,
                           fmt::join(values, ","), channels);
  }
  std::array<float, 4> lanes{spare, spare, spare, spare};
  for (int lane = 0; lane < channels; ++lane) lanes[lane] = values[lane % values.size()];
  return lanes;
}

PixelConversion conversion_of(const PixelOptions& options) {
  const auto channels = static_cast<int>(options.channels.size());
  const PixelConversion conversion{
      .channels = channels,
      .lanes = lanes_of_channels(options.channels),
      .mean = for_each_channel("mean", options.normalization.mean, channels, 0),
      .deviation = for_each_channel("deviation", options.normalization.deviation, channels, 1),
      .fill = options.fill,
      .channels_first = options.data_format == DataFormat::channels_first,
      .dtype = options.dtype,
      .antialias = options.antialias};
  if (std::ranges::count(conversion.deviation, 0.0F) > 0) {
    throw invalid_argument("deviation is [{}], expected no 0", fmt::join(options.normalization.deviation, ","));
  }
  if (options.dtype != DType::float32 && options.dtype != DType::int32) {
    throw invalid_argument("dtype is {}, expected float32 or int32", options.dtype);
  }
  if (!std::isfinite(options.fill)) throw invalid_argument("fill is {}, expected a finite value", options.fill);
  return conversion;
}

/// The pointers last only for the call, so no graph may keep these.
struct ViewPixelsAttrs {
  const FrameSource* source;
  FrameGeometry geometry;
  const PixelOptions* options;
};

TensorType view_pixels_type(const ViewPixelsAttrs& attrs) {
  expect_untraced_frame();
  const PixelConversion conversion = conversion_of(*attrs.options);
  return {conversion.dtype, frame_pixels_shape(attrs.geometry, conversion)};
}

Tensor view_pixels_kernel(const Tensor& regions, const ViewPixelsAttrs& attrs) {
  const FrameSource& source = *attrs.source;
  const FramePixelsProgram program{attrs.geometry, source.bind(), conversion_of(*attrs.options)};
  return run(source.backend, program, view_inputs(regions, source.bytes));
}

/// Points or boxes as `[regions, items, columns]`.
Shape items_by_region(std::string_view name, const Shape& shape, const FrameGeometry& geometry) {
  if (geometry.regions != 1 && (shape.rank() < 2 || shape[0] != geometry.regions)) {
    throw invalid_argument("{} has shape {}, expected a first axis for the {} regions", name, shape, geometry.regions);
  }
  return {geometry.regions, span_of(shape, geometry.regions == 1 ? 0 : 1, shape.rank() - 1), shape[-1]};
}

Tensor view_points_kernel(const Tensor& points, const Tensor& regions, const FrameGeometry& geometry) {
  if (points.rank() == 0 || points.shape()[-1] < 2) {
    throw invalid_argument("points has shape {}, expected a last axis of x, y and any more", points.shape());
  }
  const FramePointsProgram program{geometry, items_by_region("points", points.shape(), geometry)};
  return view_as(run(program, view_inputs(regions, points)), points.shape());
}

Tensor view_boxes_kernel(const Tensor& boxes, const Tensor& regions, const FrameGeometry& geometry) {
  if (boxes.rank() == 0 || boxes.shape()[-1] != 4) {
    throw invalid_argument("boxes has shape {}, expected a last axis of 4", boxes.shape());
  }
  const FrameBoxesProgram program{geometry, items_by_region("boxes", boxes.shape(), geometry)};
  return view_as(run(program, view_inputs(regions, boxes)), boxes.shape());
}

/// The axis of a mask's rows.
int mask_rows_axis(const Tensor& mask) { return mask.rank() == 4 ? 1 : 0; }

TensorType view_mask_type(const Tensor& mask, const FrameGeometry& geometry) {
  Shape shape = mask.shape();
  const int rows = mask_rows_axis(mask);
  if (mask.rank() < 2 || mask.rank() > 4 || (rows == 1 ? shape[0] : 1) != geometry.regions || shape[rows] == 0 ||
      shape[rows + 1] == 0) {
    throw invalid_argument("mask has shape {}, expected [{},height,width,channels]{}, with at least one pixel", shape,
                           geometry.regions, geometry.regions == 1 ? " or fewer axes" : "");
  }
  shape[rows] = geometry.frame_size[1];
  shape[rows + 1] = geometry.frame_size[0];
  return {DType::float32, shape};
}

Tensor view_mask_kernel(const Tensor& mask, const Tensor& regions, const TensorType& type,
                        const FrameGeometry& geometry) {
  const Shape& shape = mask.shape();
  const int rows = mask_rows_axis(mask);
  const FrameMaskProgram program{geometry,
                                 {geometry.regions, shape[rows], shape[rows + 1], mask.rank() == 2 ? 1 : shape[-1]}};
  return view_as(run(program, view_inputs(regions, mask)), type.shape);
}

constexpr OpDef kViewPixels{.name = "FrameView::pixels",
                            .inputs = {"region?"},
                            .infer = infer<view_pixels_type>,
                            .run = kernel<view_pixels_kernel>,
                            .width = WidthRule::narrows};

constexpr OpDef kViewPoints{.name = "FrameView::points_to_frame",
                            .inputs = {"points", "region?"},
                            .infer = same_as_input,
                            .run = kernel<view_points_kernel>,
                            .width = WidthRule::widens};

constexpr OpDef kViewBoxes{.name = "FrameView::boxes_to_frame",
                           .inputs = {"boxes", "region?"},
                           .infer = same_as_input,
                           .run = kernel<view_boxes_kernel>,
                           .width = WidthRule::widens};

constexpr OpDef kViewMask{.name = "FrameView::mask_to_frame",
                          .inputs = {"mask", "region?"},
                          .infer = infer<view_mask_type>,
                          .run = kernel<view_mask_kernel>,
                          .width = WidthRule::follows};

}  // namespace

FrameView::FrameView(InputFrame frame, FrameViewOptions options) try
    : frame_{std::move(frame)}, options_{std::move(options)} {
  const auto [height, width] = std::pair{options_.size[0], options_.size[1]};
  if (height < 1 || width < 1) throw invalid_argument("size is [{},{}], expected at least [1,1]", height, width);
  if (const auto* region = std::get_if<FrameRegion>(&options_.region)) check_view_region(*region);
  if (const auto* regions = std::get_if<Tensor>(&options_.region)) check_view_region(*regions, frame_.source().backend);
} catch (const Error& error) {
  throw within("FrameView", error);
}

Tensor FrameView::pixels(const PixelOptions& options) const {
  const FrameSource& source = frame_.source();
  const ViewPixelsAttrs attrs{&source, geometry_of(frame_, options_), &options};
  return apply_call({kViewPixels, {region_tensor(options_)}, attrs, source.backend})[0];
}

Tensor FrameView::points_to_frame(const Tensor& points) const {
  return apply_op(kViewPoints, {points, region_tensor(options_)}, geometry_of(frame_, options_));
}

Tensor FrameView::boxes_to_frame(const Tensor& boxes) const {
  return apply_op(kViewBoxes, {boxes, region_tensor(options_)}, geometry_of(frame_, options_));
}

Tensor FrameView::mask_to_frame(const Tensor& mask) const {
  return apply_op(kViewMask, {mask, region_tensor(options_)}, geometry_of(frame_, options_));
}

}  // namespace fragflow
