#include "runtime/ops/selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <queue>
#include <utility>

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
  std::vector<int> axis_first(x.rank());
  std::iota(axis_first.begin(), axis_first.end(), 0);
  std::swap(axis_first[0], axis_first[axis]);
  const Tensor rows = transpose(x, axis_first);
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

Tensors list_diff_kernel(const Tensor& x, const Tensor& y) {
  expect_rank("x", x.shape(), 1);
  expect_rank("y", y.shape(), 1);
  expect_dtype("y", y, {x.dtype()});
  const HostTensor& candidates = host_values(x);
  const HostTensor& others = host_values(y);
  std::vector<double> unwanted;
  for (int i = 0; i < y.shape()[0]; ++i) {
    if (!std::isnan(others.at(i))) unwanted.push_back(others.at(i));
  }
  std::ranges::sort(unwanted);
  std::vector<int> kept;
  for (int i = 0; i < x.shape()[0]; ++i) {
    if (std::isnan(candidates.at(i)) || !std::ranges::binary_search(unwanted, candidates.at(i))) kept.push_back(i);
  }
  const Tensor indices = host_tensor(HostTensor::list(std::move(kept)), x);
  return {gather(x, indices), indices};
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
  bool drops_from_threshold = false;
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

void check_iou_threshold(float threshold) {
  if (!(threshold >= 0 && threshold <= 1)) throw invalid_argument("iouThreshold is {}, expected 0 to 1", threshold);
}

void check_suppression(const Tensor& boxes, const Tensor& scores, const NonMaxSuppressionOptions& options) {
  expect_rank("boxes", boxes.shape(), 2);
  expect_shape("boxes", boxes, {boxes.shape()[0], 4});
  expect_shape("scores", scores, {boxes.shape()[0]});
  expect_dtype("scores", scores, kFloat);
  expect_at_least("maxOutputSize", options.max_output_size, 0);
  check_iou_threshold(options.iou_threshold);
  if (!(options.soft_nms_sigma >= 0))
    throw invalid_argument("softNmsSigma is {}, expected 0 or more", options.soft_nms_sigma);
}

// Box `i` begins at `corners[i * stride]`.
KeptBoxes keep_best_boxes(const float* corners, std::ptrdiff_t stride, std::span<const float> initial,
                          const SuppressionAttrs& options) {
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
      const float iou = intersection_over_union(corners + stride * box.index, corners + stride * kept.indices[i - 1]);
      if (options.soft_nms_sigma > 0) box.score *= std::exp(-0.5F / options.soft_nms_sigma * iou * iou);
      dropped = options.soft_nms_sigma > 0 ? !(box.score > options.score_threshold) : iou > options.iou_threshold;
      dropped = dropped || (options.drops_from_threshold && iou >= options.iou_threshold);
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
  return keep_best_boxes(boxes.to_vector().data(), 4, scores.to_vector(), options);
}

Tensor kept_values_kernel(const Tensor& kept) { return kept; }

// Ties floats that the host worked out to their sources, so that a gradient through them is an error and not zeros.
constexpr OpDef kKeptValues{.name = "NonMaxSuppression",
                            .inputs = {"kept", "boxes", "scores"},
                            .infer = same_as_input,
                            .run = kernel<kept_values_kernel>};

Tensor upload_kept(const HostTensor& kept, const Tensor& boxes, const Tensor& scores) {
  return apply_op(kKeptValues, {kept.upload(boxes.backend()), boxes, scores});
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
  return {indices, upload_kept({.shape = indices.shape(), .floats = kept.scores}, boxes, scores)};
}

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

struct DetectedBox {
  float score;
  int label;
  const float* corners;
};

// What the classes of one image keep, best first.
std::vector<DetectedBox> detect_boxes(const HostTensor& boxes, const HostTensor& scores, std::ptrdiff_t image,
                                      const CombinedSuppressionOptions& options) {
  const int count = scores.shape[1];
  const int classes = scores.shape[2];
  const std::ptrdiff_t stride = std::ptrdiff_t{4} * boxes.shape[2];
  const NonMaxSuppressionOptions per_class{std::min(options.max_output_size_per_class, options.max_total_size),
                                           options.iou_threshold, options.score_threshold};
  std::vector<DetectedBox> detected;
  std::vector<float> of_class(count);
  for (int label = 0; label < classes && count > 0; ++label) {
    for (int i = 0; i < count; ++i) of_class[i] = scores.floats[(image * count + i) * classes + label];
    const float* corners = &boxes.floats[image * count * stride + (boxes.shape[2] == 1 ? 0 : 4 * label)];
    for (const int index : keep_best_boxes(corners, stride, of_class, {per_class}).indices) {
      detected.push_back({of_class[index], label, corners + index * stride});
    }
  }
  std::stable_sort(detected.begin(), detected.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
  return detected;
}

Tensors combined_suppression_kernel(const Tensor& boxes, const Tensor& scores,
                                    const CombinedSuppressionOptions& options) {
  const int size = combined_size(boxes, scores, options);
  const HostTensor all_boxes = HostTensor::read(boxes);
  const HostTensor all_scores = HostTensor::read(scores);
  const int batch = scores.shape()[0];
  const auto zeros = [](const Shape& shape) {
    return HostTensor{.shape = shape,
                      .floats = std::vector<float>(expect_host_entries("the result", shape.elements()))};
  };
  HostTensor kept_boxes = zeros({batch, size, 4});
  HostTensor kept_scores = zeros({batch, size});
  HostTensor kept_classes = kept_scores;
  std::vector<int> counts(expect_host_entries("the result", batch));
  const auto clip = [&](float value) { return options.clip_boxes ? std::clamp(value, 0.0F, 1.0F) : value; };
  for (std::ptrdiff_t image = 0; image < batch; ++image) {
    const std::vector<DetectedBox> detected = detect_boxes(all_boxes, all_scores, image, options);
    counts[image] = std::min(size, static_cast<int>(detected.size()));
    for (int i = 0; i < counts[image]; ++i) {
      const std::ptrdiff_t place = image * size + i;
      std::transform(detected[i].corners, detected[i].corners + 4, &kept_boxes.floats[4 * place], clip);
      kept_scores.floats[place] = detected[i].score;
      kept_classes.floats[place] = static_cast<float>(detected[i].label);
    }
  }
  return {upload_kept(kept_boxes, boxes, scores), upload_kept(kept_scores, boxes, scores),
          kept_classes.upload(boxes.backend()), upload_ints(boxes.backend(), counts)};
}

constexpr OpDef kUnique{
    .name = "Unique", .inputs = {"x"}, .dtypes = kReal, .run = kernel<unique_kernel>, .reads_back = true};

constexpr OpDef kListDiff{
    .name = "ListDiff", .inputs = {"x", "y"}, .dtypes = kReal, .run = kernel<list_diff_kernel>, .reads_back = true};

constexpr OpDef kArgwhere{.name = "Where",
                          .inputs = {"condition"},
                          .dtypes = kReal,
                          .run = kernel<argwhere_kernel>,
                          .reads_back = true,
                          .gives_indices = true};

constexpr OpDef kSuppressionV3{.name = "NonMaxSuppressionV3",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v3_kernel>,
                               .reads_back = true,
                               .gives_indices = true};

constexpr OpDef kSuppressionV4{.name = "NonMaxSuppressionV4",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v4_kernel>,
                               .reads_back = true,
                               .gives_indices = true};

constexpr OpDef kSuppressionV5{.name = "NonMaxSuppressionV5",
                               .inputs = {"boxes", "scores"},
                               .run = kernel<suppression_v5_kernel>,
                               .reads_back = true,
                               .gives_indices = true};

constexpr OpDef kCombinedSuppression{.name = "CombinedNonMaxSuppression",
                                     .inputs = {"boxes", "scores"},
                                     .run = kernel<combined_suppression_kernel>,
                                     .reads_back = true,
                                     .gives_indices = true};

}  // namespace

UniqueResult unique(const Tensor& x, int axis) {
  const Tensors outputs = apply_all(kUnique, {x}, UniqueAttrs{axis});
  return {outputs[0], outputs[1]};
}

std::vector<int> best_boxes(std::span<const float> corners, std::span<const float> scores,
                            const NonMaxSuppressionOptions& options) {
  check_iou_threshold(options.iou_threshold);
  return keep_best_boxes(corners.data(), 4, scores, {options}).indices;
}

ListDiffResult list_diff(const Tensor& x, const Tensor& y) {
  const Tensors outputs = apply_all(kListDiff, {x, y});
  return {outputs[0], outputs[1]};
}

Tensor argwhere(const Tensor& condition) { return apply_op(kArgwhere, {condition}); }

NonMaxSuppressionResult non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                            const NonMaxSuppressionOptions& options) {
  const Tensors outputs = apply_all(kSuppressionV5, {boxes, scores}, SuppressionAttrs{options});
  return {outputs[0], outputs[1]};
}

NonMaxSuppressionResult suppress_from_threshold(const Tensor& boxes, const Tensor& scores,
                                                const NonMaxSuppressionOptions& options) {
  const Tensors outputs = apply_all(kSuppressionV5, {boxes, scores}, SuppressionAttrs{options, false, true});
  return {outputs[0], outputs[1]};
}

CombinedSuppressionResult combined_non_max_suppression(const Tensor& boxes, const Tensor& scores,
                                                       const CombinedSuppressionOptions& options) {
  const Tensors outputs = apply_all(kCombinedSuppression, {boxes, scores}, options);
  return {outputs[0], outputs[1], outputs[2], outputs[3]};
}

void register_selection(Registry& registry) {
  registry.add({&kUnique, &kArgwhere, &kSuppressionV3, &kSuppressionV4, &kSuppressionV5});
}

}  // namespace fragflow
