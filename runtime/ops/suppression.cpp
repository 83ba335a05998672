#include "runtime/ops/suppression.h"

#include <algorithm>
#include <cmath>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/reduce.h"
#include "programs/suppression.h"
#include "runtime/ops/moving.h"

// Non-max suppression with a fixed number of results, which stays on the GPU.

namespace fragflow {
namespace {

/// Each round takes three draws, and copies the winners so far.
constexpr int kMaxSuppressionRounds = 1 << 14;

/// Gives the indices and the scores, both `[lists, max_output_size]`. The views are those of `SuppressProgram`.
Tensors suppress_in_rounds(const Tensor& boxes, const Shape& boxes_view, const Tensor& scores, const Shape& lists,
                           const NonMaxSuppressionOptions& options, bool drops_at_threshold = false) {
  const int rounds = lists[0] == 0 ? 0 : std::min(options.max_output_size, lists[1]);
  if (rounds > kMaxSuppressionRounds) {
    throw resource_exhausted("it could keep {} boxes, past the limit of {}", rounds, kMaxSuppressionRounds);
  }
  // Both steps of the search for a winner then loop about as often.
  const auto part = static_cast<int>(std::ceil(std::sqrt(texels_for(lists[1]))));
  Tensor keys = run(ScoreKeysProgram{lists, options.score_threshold}, {scores});
  Tensor winners = scores.backend().zeros({lists[0], rounds, 2}, DType::int32);
  for (int round = 0; round < rounds; ++round) {
    if (round > 0) {
      keys = run(SuppressProgram{lists, boxes_view, round - 1, options, drops_at_threshold}, {keys, winners, boxes});
    }
    const Tensor parts = run(BestKeysProgram{lists, part}, {keys});
    winners = run(KeepWinnerProgram{parts.shape(), winners.shape(), round}, {parts, winners});
  }
  const auto listed = [&](DType dtype) {
    return run(ListWinnersProgram{winners.shape(), options.max_output_size, dtype}, {winners});
  };
  return {listed(DType::int32), listed(DType::float32)};
}

Tensor count_kept(const Tensor& indices) { return sum(cast(indices >= 0, DType::int32), -1); }

struct PaddedSuppressionAttrs {
  NonMaxSuppressionOptions options;
  bool drops_at_threshold = false;
};

TensorTypes padded_suppression_types(const Tensor& boxes, const Tensor& scores, const PaddedSuppressionAttrs& attrs) {
  expect_min_rank("scores", scores.shape(), 1);
  expect_dtype("scores", scores, kFloat);
  expect_shape("boxes", boxes, join_shapes({scores.shape(), {4}}));
  check_suppression_options(attrs.options);
  const Shape shape = with_length(scores.shape(), -1, attrs.options.max_output_size);
  return {{DType::int32, shape}, {DType::float32, shape}, {DType::int32, axes_of(shape, 0, shape.rank() - 1)}};
}

Tensors padded_suppression_kernel(const Tensor& boxes, const Tensor& scores, const TensorType& type,
                                  const PaddedSuppressionAttrs& attrs) {
  const Shape lists{span_of(scores.shape(), 0, scores.rank() - 1), scores.shape()[-1]};
  const Tensors kept =
      suppress_in_rounds(boxes, {lists[0], lists[1], 1, 4}, scores, lists, attrs.options, attrs.drops_at_threshold);
  const Tensor indices = view_as(kept[0], type.shape);
  return {indices, view_as(kept[1], type.shape), count_kept(indices)};
}

constexpr OpDef kPaddedSuppression{.name = "padded_non_max_suppression",
                                   .inputs = {"boxes", "scores"},
                                   .infer = infer<padded_suppression_types>,
                                   .run = kernel<padded_suppression_kernel>};

// Checks the arguments, and gives the detections that the results hold for each image.
int combined_size(const Tensor& boxes, const Tensor& scores, const CombinedSuppressionOptions& options) {
  expect_rank("boxes", boxes.shape(), 4);
  expect_rank("scores", scores.shape(), 3);
  expect_dtype("scores", scores, kFloat);
  const Shape& shape = scores.shape();
  expect_shape("boxes", boxes, {shape[0], shape[1], boxes.shape()[2] == 1 ? 1 : shape[2], 4});
  expect_at_least("max_output_size_per_class", options.max_output_size_per_class, 1);
  expect_at_least("max_total_size", options.max_total_size, 1);
  check_iou_threshold(options.iou_threshold);
  if (!options.pad_per_class) return options.max_total_size;
  const std::int64_t of_all_classes = std::int64_t{options.max_output_size_per_class} * shape[2];
  return static_cast<int>(std::min<std::int64_t>(options.max_total_size, of_all_classes));
}

TensorTypes combined_suppression_types(const Tensor& boxes, const Tensor& scores,
                                       const CombinedSuppressionOptions& options) {
  const int size = combined_size(boxes, scores, options);
  const int batch = scores.shape()[0];
  return {{DType::float32, {batch, size, 4}},
          {DType::float32, {batch, size}},
          {DType::float32, {batch, size}, Width::full},
          {DType::int32, {batch}}};
}

// Each class is a list of its own. Their winners are then merged by score, and of equals the lower class comes first.
Tensors combined_suppression_kernel(const Tensor& boxes, const Tensor& scores, const TensorType& type,
                                    const CombinedSuppressionOptions& options) {
  const auto [batch, count, classes] = std::tuple{scores.shape()[0], scores.shape()[1], scores.shape()[2]};
  const int size = type.shape[1];
  const int per_class = std::min({options.max_output_size_per_class, size, std::max(count, 1)});
  const Tensors kept = suppress_in_rounds(boxes, boxes.shape(), transpose(scores, {0, 2, 1}), {batch * classes, count},
                                          {per_class, options.iou_threshold, options.score_threshold});
  const int candidates = checked_length("the winners of all classes", std::int64_t{classes} * per_class);
  const Paddings to_size{{0, 0}, {0, std::max(size - candidates, 0)}};
  const Tensor indices = pad(view_as(kept[0], {batch, candidates}), to_size, -1);
  const Tensor winning = pad(view_as(kept[1], {batch, candidates}), to_size);
  const Tensor places = top_k(where(indices >= 0, winning, -std::numeric_limits<double>::infinity()), size).indices;

  const GatherOptions by_image{.axis = 1, .batch_dims = 1};
  const Tensor picked = gather(indices, places, by_image);
  const Tensor labels = where(picked >= 0, floor_divide(places, per_class), 0);
  const int sets = boxes.shape()[2];
  // An index below 0 gives zeros.
  const Tensor corners =
      gather(view_as(boxes, {batch, count * sets, 4}), sets == 1 ? picked : picked * sets + labels, by_image);
  return {options.clip_boxes ? clip(corners, 0, 1) : corners, gather(winning, places, by_image),
          cast(labels, DType::float32), count_kept(picked)};
}

constexpr OpDef kCombinedSuppression{.name = "CombinedNonMaxSuppression",
                                     .inputs = {"boxes", "scores"},
                                     .infer = infer<combined_suppression_types>,
                                     .run = kernel<combined_suppression_kernel>};

PaddedSuppressionResult suppress_padded(const Tensor& boxes, const Tensor& scores,
                                        const PaddedSuppressionAttrs& attrs) {
  const Tensors outputs = apply_all(kPaddedSuppression, {boxes, scores}, attrs);
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace

void check_iou_threshold(float threshold) {
  if (!(threshold >= 0 && threshold <= 1)) throw invalid_argument("iouThreshold is {}, expected 0 to 1", threshold);
}

void check_suppression_options(const NonMaxSuppressionOptions& options) {
  expect_at_least("maxOutputSize", options.max_output_size, 0);
  check_iou_threshold(options.iou_threshold);
  if (!(options.soft_nms_sigma >= 0))
    throw invalid_argument("softNmsSigma is {}, expected 0 or more", options.soft_nms_sigma);
}

PaddedSuppressionResult padded_non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                                   const NonMaxSuppressionOptions& options) {
  return suppress_padded(boxes, scores, {options});
}

PaddedSuppressionResult suppress_from_threshold(const Tensor& boxes, const Tensor& scores,
                                                const NonMaxSuppressionOptions& options) {
  return suppress_padded(boxes, scores, {options, true});
}

CombinedSuppressionResult combined_non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                                       const CombinedSuppressionOptions& options) {
  const Tensors outputs = apply_all(kCombinedSuppression, {boxes, scores}, options);
  return {outputs[0], outputs[1], outputs[2], outputs[3]};
}

}  // namespace fragflow
