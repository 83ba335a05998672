/// @file
/// Resizing, cropping and warping images, and non-max suppression.
///
/// Ops on batches of images, `[batch, height, width, channels]`. A size is `{height, width}`.

#pragma once

#include <array>
#include <limits>
#include <optional>
#include <vector>

#include "fragflow/conv_info.h"
#include "fragflow/sampling.h"
#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// How a resize lines up the two grids. With neither, the top left pixels' corners coincide, as in TensorFlow 1.
struct ResizeOptions {
  bool align_corners = false;       ///< The centres of the corner pixels coincide.
  bool half_pixel_centers = false;  ///< The outer edges coincide, as in TensorFlow 2 and most image libraries.
};

/// Resizes by linear interpolation, to float32. One image may come without its batch axis.
Tensor resize_bilinear(const Tensor& images, const Extent2& size, const ResizeOptions& options = {});
/// Resizes by taking the nearest pixel, and keeps the dtype. One image may come without its batch axis.
Tensor resize_nearest_neighbor(const Tensor& images, const Extent2& size, const ResizeOptions& options = {});

/// Options of `crop_and_resize`.
struct CropAndResizeOptions {
  Extent2 crop_size;                                      ///< The size of each result.
  Interpolation interpolation = Interpolation::bilinear;  ///< How to read between pixels.
  float fill_value = 0;  ///< What lies outside an image, and in an image whose index is out of range.
};

/// Resamples box `i`, `{y1, x1, y2, x2}` with 0 and 1 at the outer pixels' centres, from image `box_indices[i]`.
Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, const Tensor& box_indices,
                       const CropAndResizeOptions& options);

/// Mirrors each image about its vertical axis.
Tensor flip_left_right(const Tensor& images);

/// Options of `rotate`.
struct RotateOptions {
  std::vector<float> fill_value = {0};         ///< For corners that come from outside: one value, or one a channel.
  std::array<float, 2> center = {0.5F, 0.5F};  ///< The pivot's x and y, as fractions of the width and height.
};

/// Turns each image counter-clockwise, taking the nearest pixel.
Tensor rotate(const Tensor& images, float radians, const RotateOptions& options = {});

/// Options of `transform`.
struct TransformOptions {
  Interpolation interpolation = Interpolation::nearest;  ///< How to read between pixels.
  FillMode fill_mode = FillMode::constant;               ///< How to read outside an image.
  float fill_value = 0;                                  ///< What `FillMode::constant` gives.
  std::optional<Extent2> output_size{};                  ///< By default that of the images.
};

/// Warps by rows `{a0, a1, a2, b0, b1, b2, c0, c1}`, one for all images or one each: output pixel (x, y) is read at
/// `(a0 x + a1 y + a2, b0 x + b1 y + b2) / (c0 x + c1 y + 1)`.
Tensor transform(const Tensor& images, const Tensor& transforms, const TransformOptions& options = {});

/// Options of `non_max_suppression`.
struct NonMaxSuppressionOptions {
  int max_output_size = 0;     ///< The most boxes to keep.
  float iou_threshold = 0.5F;  ///< A box that overlaps a kept one by more than this is dropped.
  float score_threshold = -std::numeric_limits<float>::infinity();  ///< Only scores above it count.
  float soft_nms_sigma = 0;  ///< If positive, an overlap scales the score by `exp(-iou^2 / (2 sigma))` instead.
};

/// The result of `non_max_suppression`, best first.
struct NonMaxSuppressionResult {
  Tensor indices;  ///< Of the kept boxes.
  Tensor scores;   ///< Theirs, after any scaling.
};

/// Greedily picks the best boxes, `{y1, x1, y2, x2}`, that do not overlap better ones. Waits for the GPU.
NonMaxSuppressionResult non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                            const NonMaxSuppressionOptions& options);

/// The result of `padded_non_max_suppression`, best first, with a last axis of `max_output_size`.
struct PaddedSuppressionResult {
  Tensor indices;  ///< Of the kept boxes, and then -1, for which `gather` gives zeros.
  Tensor scores;   ///< Theirs, after any scaling, and then 0.
  Tensor count;    ///< How many were kept, without that axis.
};

/// `non_max_suppression` with a fixed number of results. It never waits for the GPU, and takes three small draws for
/// each result. Any axes in front of `[boxes, 4]` and `[boxes]` are separate lists.
PaddedSuppressionResult padded_non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                                   const NonMaxSuppressionOptions& options);

}  // namespace fragflow
FRAGFLOW_API_END
