#pragma once

#include <limits>
#include <span>
#include <vector>

#include "fragflow/image.h"

namespace fragflow {

/// These throw unless the options are in range.
void check_iou_threshold(float threshold);
void check_suppression_options(const NonMaxSuppressionOptions& options);

/// The indices that `non_max_suppression` gives, for boxes that are on the host: four corners for each score.
std::vector<int> best_boxes(std::span<const float> corners, std::span<const float> scores,
                            const NonMaxSuppressionOptions& options);

/// `padded_non_max_suppression`, but a box is dropped once its overlap reaches the threshold, in soft suppression too.
PaddedSuppressionResult suppress_from_threshold(const Tensor& boxes, const Tensor& scores,
                                                const NonMaxSuppressionOptions& options);

struct CombinedSuppressionOptions {
  int max_output_size_per_class = 0;
  int max_total_size = 0;
  float iou_threshold = 0.5F;
  float score_threshold = -std::numeric_limits<float>::infinity();
  bool pad_per_class = false;  ///< Makes the results no longer than all classes together can fill.
  bool clip_boxes = true;      ///< Clamps the kept boxes' coordinates to 0 to 1.
};

/// For each image, the kept boxes of all classes, best first, and then zeros.
struct CombinedSuppressionResult {
  Tensor boxes;             ///< `[batch, size, 4]`
  Tensor scores;            ///< `[batch, size]`
  Tensor classes;           ///< `[batch, size]`, as float32.
  Tensor valid_detections;  ///< `[batch]`: how many were kept.
};

/// Non-max suppression within each class of each image. `scores` is `[batch, boxes, classes]`, and `boxes` is
/// `[batch, boxes, q, 4]`, where q is 1 or the number of classes.
CombinedSuppressionResult combined_non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                                       const CombinedSuppressionOptions& options);

}  // namespace fragflow
