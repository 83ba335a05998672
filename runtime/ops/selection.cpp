#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <queue>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

// Kernels that pick out elements by their values, so that the output's shape depends on the data.

namespace fragflow {
namespace {

// For each of `count` equally long rows, the first row that equals it. A row with a NaN equals no other.
template <typename T>
std::vector<int> first_equal_rows(const std::vector<T>& values, int count) {
  const std::ptrdiff_t width = count == 0 ? 0 : std::ssize(values) / count;
  const auto row = [&](int i) { return values.begin() + i * width; };
  std::vector<int> first(count);
  std::iota(first.begin(), first.end(), 0);
  std::vector<int> order = first;
  std::erase_if(order,
                [&](int i) { return std::any_of(row(i), row(i + 1), [](T value) { return std::isnan(value); }); });
  const auto precedes = [&](int a, int b) {
    return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
  };
  std::stable_sort(order.begin(), order.end(), precedes);
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (!precedes(order[i - 1], order[i])) first[order[i]] = first[order[i - 1]];
  }
  return first;
}

struct UniqueAttrs {
  int axis = 0;
};

void fields(AttrReader& in, UniqueAttrs& attrs) { in.optional("axis", attrs.axis); }

Tensors unique_kernel(const Backend& backend, const Tensor& x, const UniqueAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  const int count = expect_host_entries("the indices", x.shape()[axis]);
  IndexMap axis_first{x.shape()};
  std::swap(axis_first.axes[0], axis_first.axes[axis]);
  const Tensor rows = remap(x, axis_first);
  const std::vector<int> first = x.dtype() == DType::float32 ? first_equal_rows(rows.to_vector<float>(), count)
                                                             : first_equal_rows(rows.to_vector<int>(), count);
  std::vector<int> kept;
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) {
    places[i] = first[i] == i ? static_cast<int>(kept.size()) : places[first[i]];
    if (first[i] == i) kept.push_back(i);
  }
  return {gather(x, upload_ints(backend, kept), {.axis = axis}), upload_ints(backend, places)};
}

Tensor argwhere_kernel(const Backend& backend, const Tensor& condition) {
  const std::vector<bool> flags = cast(condition, DType::boolean).to_vector<bool>();
  const Shape shape{static_cast<int>(std::count(flags.begin(), flags.end(), true)), condition.rank()};
  check_shape("the output", shape);
  const IndexMap identity{condition.shape()};
  std::vector<int> coordinates;
  coordinates.reserve(shape.elements());
  for (int index = 0; index < std::ssize(flags); ++index) {
    if (!flags[index]) continue;
    for (const MappedAxis& axis : identity.axes) coordinates.push_back(index / axis.stride % axis.size);
  }
  return backend.tensor(shape, coordinates);
}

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

struct SuppressionAttrs : NonMaxSuppressionOptions {
  bool pad_to_max_output_size = false;
};

void fields(AttrReader& in, SuppressionAttrs& attrs) {
  in.required("maxOutputSize", attrs.max_output_size).optional("iouThreshold", attrs.iou_threshold);
  in.optional("scoreThreshold", attrs.score_threshold).optional("softNmsSigma", attrs.soft_nms_sigma);
  in.optional("padToMaxOutputSize", attrs.pad_to_max_output_size);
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
  expect_at_least("maxOutputSize", options.max_output_size, 0);
  if (!(options.iou_threshold >= 0 && options.iou_threshold <= 1)) {
    throw invalid_argument("iouThreshold is {}, expected 0 to 1", options.iou_threshold);
  }
  if (!(options.soft_nms_sigma >= 0))
    throw invalid_argument("softNmsSigma is {}, expected 0 or more", options.soft_nms_sigma);
}

KeptBoxes suppress_boxes(const Tensor& boxes, const Tensor& scores, const NonMaxSuppressionOptions& options) {
  check_suppression(boxes, scores, options);
  const std::vector<float> corners = boxes.to_vector();
  const std::vector<float> initial = scores.to_vector();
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
      const float iou = intersection_over_union(&corners[4 * box.index], &corners[4 * kept.indices[i - 1]]);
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

Tensor suppression_v3_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                             const SuppressionAttrs& attrs) {
  return upload_ints(backend, suppress_boxes(boxes, scores, attrs).indices);
}

Tensors suppression_v4_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                              const SuppressionAttrs& attrs) {
  const Tensor indices = suppression_v3_kernel(backend, boxes, scores, attrs);
  const int count = indices.shape()[0];
  return {pad_axis(indices, 0, 0, attrs.pad_to_max_output_size ? attrs.max_output_size - count : 0),
          backend.scalar(count)};
}

Tensors suppression_v5_kernel(const Backend& backend, const Tensor& boxes, const Tensor& scores,
                              const SuppressionAttrs& attrs) {
  const KeptBoxes kept = suppress_boxes(boxes, scores, attrs);
  const Tensor indices = upload_ints(backend, kept.indices);
  return {indices, backend.tensor(indices.shape(), kept.scores)};
}

}  // namespace

UniqueResult unique(const Tensor& x, int axis) {
  const Tensors outputs = run_kernel_outputs("Unique", {x}, UniqueAttrs{axis});
  return {outputs[0], outputs[1]};
}

Tensor argwhere(const Tensor& condition) { return run_kernel("Where", {condition}); }

NonMaxSuppressionResult non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                            const NonMaxSuppressionOptions& options) {
  const Tensors outputs = run_kernel_outputs("NonMaxSuppressionV5", {boxes, scores}, SuppressionAttrs{options});
  return {outputs[0], outputs[1]};
}

void register_selection(Registry& registry) {
  add_on_host(registry, {"Unique", {"x"}, kReal, kernel(unique_kernel)});
  const auto add = [&](std::string_view name, std::vector<std::string_view> inputs, DTypes dtypes, KernelFunction run) {
    registry.add(KernelConfig{
        .name = name, .inputs = std::move(inputs), .dtypes = dtypes, .run = std::move(run), .on_host = true});
  };
  add("Where", {"condition"}, kReal, kernel(argwhere_kernel));
  add("NonMaxSuppressionV3", {"boxes", "scores"}, kFloat, kernel(suppression_v3_kernel));
  add("NonMaxSuppressionV4", {"boxes", "scores"}, kFloat, kernel(suppression_v4_kernel));
  add("NonMaxSuppressionV5", {"boxes", "scores"}, kFloat, kernel(suppression_v5_kernel));
}

}  // namespace fragflow
