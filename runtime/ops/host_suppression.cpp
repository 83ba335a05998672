#include <algorithm>
#include <array>
#include <cmath>
#include <queue>

#include "fragflow/elementwise.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/suppression.h"

// Non-max suppression whose results are as long as the number of boxes that it keeps, and so must come from the host.

namespace fragflow {
namespace {

// Boxes are y1, x1, y2, x2, with either pair in any order.
float intersection_over_union(const float* a, const float* b) {
  std::array<float, 2> areas{1, 1};
  float overlap = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    areas = {areas[0] * (a_high - a_low), areas[1] * (b_high - b_low)};
    overlap *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
  }
  return areas[0] > 0 && areas[1] > 0 ? overlap / (areas[0] + areas[1] - overlap) : 0;
}

struct SuppressionAttrs : NonMaxSuppressionOptions {};

void fields(AttrReader& in, SuppressionAttrs& attrs) {
  in.required("maxOutputSize", attrs.max_output_size).optional("iouThreshold", attrs.iou_threshold);
  in.optional("scoreThreshold", attrs.score_threshold).optional("softNmsSigma", attrs.soft_nms_sigma);
}

struct SuppressionV4Attrs : SuppressionAttrs {
  bool pad_to_max_output_size = false;
};

void fields(AttrReader& in, SuppressionV4Attrs& attrs) {
  fields(in.optional("padToMaxOutputSize", attrs.pad_to_max_output_size), static_cast<SuppressionAttrs&>(attrs));
}

struct KeptBoxes {
  std::vector<int> indices;
  std::vector<float> scores;
};

struct CandidateBox {
  float score;
  int index;
  std::size_t compared = 0;  // The kept boxes that have already lowered the score.

  bool operator<(const CandidateBox& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

void check_suppression(const Tensor& boxes, const Tensor& scores, const NonMaxSuppressionOptions& options) {
  expect_rank("boxes", boxes.shape(), 2);
  expect_shape("boxes", boxes, {boxes.shape()[0], 4});
  expect_shape("scores", scores, {boxes.shape()[0]});
  expect_dtype("scores", scores, kFloat);
  check_suppression_options(options);
}

KeptBoxes keep_best_boxes(std::span<const float> corners, std::span<const float> initial,
                          const NonMaxSuppressionOptions& options) {
  const auto corners_of = [&](std::size_t index) { return &corners[4 * index]; };
  std::priority_queue<CandidateBox> queue;
  for (int i = 0; i < std::ssize(initial); ++i) {
    if (initial[i] > options.score_threshold) queue.push({initial[i], i});
  }
  KeptBoxes kept;
  while (!queue.empty() && std::ssize(kept.indices) < options.max_output_size) {
    CandidateBox box = queue.top();
    queue.pop();
    const float queued_score = box.score;
    bool dropped = false;
    for (std::size_t i = kept.indices.size(); i > box.compared && !dropped; --i) {
      const float iou = intersection_over_union(corners_of(box.index), corners_of(kept.indices[i - 1]));
      if (options.soft_nms_sigma > 0) box.score *= std::exp(-0.5F / options.soft_nms_sigma * iou * iou);
      dropped = options.soft_nms_sigma > 0 ? !(box.score > options.score_threshold) : iou > options.iou_threshold;
    }
    if (dropped) continue;
    box.compared = kept.indices.size();
    if (box.score == queued_score) {
      kept.indices.push_back(box.index);
      kept.scores.push_back(box.score);
    } else {
      queue.push(box);
    }
  }
  return kept;
}

KeptBoxes suppress_boxes(const Tensor& boxes, const Tensor& scores, const SuppressionAttrs& options) {
  check_suppression(boxes, scores, options);
  return keep_best_boxes(boxes.to_vector(), scores.to_vector(), options);
}

Tensor kept_values_kernel(const Tensor& kept) { return kept; }

// Ties floats that the host worked out to their sources, so that a gradient through them is an error and not zeros.
constexpr OpDef kKeptValues{.name = "NonMaxSuppression",
                            .inputs = {"kept", "boxes", "scores"},
                            .infer = same_as_input,
                            .run = kernel<kept_values_kernel>};

Tensor suppression_v3_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                             const SuppressionAttrs& attrs) {
  return upload_ints(backend, suppress_boxes(boxes, scores, attrs).indices);
}

Tensors suppression_v4_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                              const SuppressionV4Attrs& attrs) {
  if (attrs.pad_to_max_output_size) {
    check_suppression(boxes, scores, attrs);
    const PaddedSuppressionResult kept = padded_non_max_suppression(boxes, scores, attrs);
    return {maximum(kept.indices, 0), kept.count};
  }
  const Tensor indices = suppression_v3_kernel(backend, boxes, scores, attrs);
  return {indices, backend.scalar(indices.shape()[0])};
}

Tensors suppression_v5_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                              const SuppressionAttrs& attrs) {
  const KeptBoxes kept = suppress_boxes(boxes, scores, attrs);
  const Tensor indices = upload_ints(backend, kept.indices);
  const HostTensor kept_scores{.shape = indices.shape(), .floats = kept.scores};
  return {indices, apply_op(kKeptValues, {kept_scores.upload(backend), boxes, scores})};
}

constexpr OpDef kSuppressionV3{.name = "NonMaxSuppressionV3",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v3_kernel>,
                               .reads_back = true,
                               .is_discrete = true};

constexpr OpDef kSuppressionV4{.name = "NonMaxSuppressionV4",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v4_kernel>,
                               .reads_back = true,
                               .is_discrete = true};

constexpr OpDef kSuppressionV5{.name = "NonMaxSuppressionV5",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v5_kernel>,
                               .reads_back = true,
                               .is_discrete = true};

}  // namespace

std::vector<int> best_boxes(std::span<const float> corners, std::span<const float> scores,
                            const NonMaxSuppressionOptions& options) {
  check_iou_threshold(options.iou_threshold);
  return keep_best_boxes(corners, scores, options).indices;
}

NonMaxSuppressionResult non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                            const NonMaxSuppressionOptions& options) {
  const Tensors outputs = apply_all(kSuppressionV5, {boxes, scores}, SuppressionAttrs{options});
  return {outputs[0], outputs[1]};
}

void register_suppression(Registry& registry) { registry.add({&kSuppressionV3, &kSuppressionV4, &kSuppressionV5}); }

}  // namespace fragflow
