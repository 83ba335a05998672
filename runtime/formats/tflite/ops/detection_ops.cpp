#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/shapes.h"
#include "fragflow/image.h"
#include "fragflow/indexing.h"
#include "fragflow/reduce.h"
#include "runtime/formats/tflite/ops/op_table.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/suppression.h"

// Picking boxes. Results are padded with zeros, so their shapes do not depend on the data.

namespace fragflow::tflite {
namespace {

Tensor padded_rows(const Tensor& x, int rows) { return pad_axis(x, 0, 0, rows - x.shape()[0]); }

OpResults suppress(const OpInputs& in) {
  const bool is_soft = in.size() == 6;
  const auto number = [&](int index) { return static_cast<float>(in.number(index)); };
  const int most = in.integer(2);
  expect_rank("the scores", in[1].shape(), 1);
  const PaddedSuppressionResult kept =
      suppress_from_threshold(in[0], in[1], {most, number(3), number(4), is_soft ? number(5) : 0});
  OpResults outputs{maximum(kept.indices, 0), kept.count};
  if (is_soft) outputs.insert(outputs.begin() + 1, kept.scores);
  return outputs;
}

/// The numbers of a FlexBuffers map.
class FlexOptions {
 public:
  /// The copy ends in a zero, and so does each key in it, which the verifier does not see to.
  explicit FlexOptions(std::string_view bytes) : bytes_{bytes} {
    if (!flexbuffers::VerifyBuffer(data(), bytes_.size()) || !flexbuffers::GetRoot(data(), bytes_.size()).IsMap()) {
      throw invalid_argument("its options are damaged, expected a FlexBuffers map");
    }
  }

  double number(const char* key, std::optional<double> fallback = {}) const {
    const flexbuffers::Reference value = flexbuffers::GetRoot(data(), bytes_.size()).AsMap()[key];
    if (value.IsNull() && fallback) return *fallback;
    const double found = value.IsBool() ? value.AsBool() : value.IsNumeric() ? value.AsDouble() : std::nan("");
    if (!(std::abs(found) <= std::numeric_limits<float>::max()))
      throw invalid_argument("option {} is missing, expected a number", key);
    return found;
  }

  int count(const char* key, std::optional<double> fallback = {}) const {
    const double found = number(key, fallback);
    if (found < 1 || found > kMaxElements)
      throw invalid_argument("option {} is {}, expected a count from 1", key, found);
    return static_cast<int>(found);
  }

 private:
  const std::uint8_t* data() const { return reinterpret_cast<const std::uint8_t*>(bytes_.data()); }

  std::string bytes_;
};

/// The end of an SSD: it decodes the boxes from their anchors, and keeps the best.
class Detection {
 public:
  explicit Detection(const FlexOptions& options)
      : classes_{options.count("num_classes")},
        most_{options.count("max_detections")},
        classes_of_box_{options.count("max_classes_per_detection", 1)},
        is_by_class_{options.number("use_regular_nms", 0) != 0},
        most_of_class_{is_by_class_ ? options.count("detections_per_class", 100) : 0},
        overlap_{static_cast<float>(options.number("nms_iou_threshold"))},
        // A score that equals the threshold counts.
        below_least_score_{std::nextafter(static_cast<float>(options.number("nms_score_threshold")),
                                          -std::numeric_limits<float>::infinity())} {
    for (const char* key : {"y_scale", "x_scale", "h_scale", "w_scale"})
      scales_.floats.push_back(static_cast<float>(options.number(key)));
  }

  OpResults operator()(const OpInputs& in) const {
    expect_rank("the encodings", in[0].shape(), 3);
    expect_rank("the scores", in[1].shape(), 3);
    const int count = in[0].shape()[1];
    expect_shape("the encodings", in[0], {1, count, std::max(in[0].shape()[2], 4)});
    expect_shape("the scores", in[1], {1, count, std::max(in[1].shape()[2], classes_)});
    expect_shape("the anchors", in[2], {count, 4});
    const Tensors moves = split(reshape(slice_axis(in[0], 2, 0, 4), {count, 4}) / in.constant(scales_), 2, 1);
    const Tensors anchors = split(in[2], 2, 1);
    const Tensor centres = moves[0] * anchors[1] + anchors[0];
    const Tensor halves = exp(moves[1]) * anchors[1] * 0.5;
    const Tensor boxes = concat({centres - halves, centres + halves}, 1);
    const Tensor scores = slice_axis(in[1], 2, in[1].shape()[2] - classes_, classes_);

    Tensors results = is_by_class_ ? by_class(boxes, scores) : by_best_class(boxes, squeeze(scores, {0}));
    const int rows = checked_length("the output", std::int64_t{most_} * classes_of_box_);
    for (int i = 0; i < 3; ++i) results[i] = expand_dims(padded_rows(results[i], rows));
    return results;
  }

 private:
  /// These two give the boxes, their classes, their scores and their count.
  Tensors by_class(const Tensor& boxes, const Tensor& scores) const {
    const CombinedSuppressionResult kept = combined_non_max_suppression(
        reshape(boxes, {1, -1, 1, 4}), scores, {most_of_class_, most_, overlap_, below_least_score_, false, false});
    return {squeeze(kept.boxes, {0}), squeeze(kept.classes, {0}), squeeze(kept.scores, {0}),
            cast(kept.valid_detections, DType::float32)};
  }

  Tensors by_best_class(const Tensor& boxes, const Tensor& scores) const {
    const PaddedSuppressionResult kept =
        padded_non_max_suppression(boxes, max(scores, 1), {most_, overlap_, below_least_score_});
    const Tensor& rows = kept.indices;  // An index of -1 gives zeros.
    const int labels = std::min(classes_of_box_, classes_);
    const Tensor picked = gather(scores, rows);
    const TopKResult best =
        labels == 1 ? TopKResult{max(picked, 1, true), expand_dims(argmax(picked, 1), 1)} : top_k(picked, labels);
    const Tensor is_kept = expand_dims(rows >= 0, 1);
    const Tensor classes = where(is_kept, cast(best.indices, DType::float32), 0);
    const auto flat = [&](const Tensor& x) { return pad_axis(x, 1, 0, classes_of_box_ - labels); };
    const Tensor repeated = broadcast_to(expand_dims(gather(boxes, rows), 1), {most_, labels, 4});
    return {reshape(flat(repeated), {-1, 4}), reshape(flat(classes), {-1}), reshape(flat(best.values), {-1}),
            cast(expand_dims(kept.count), DType::float32)};
  }

  int classes_;
  int most_;
  int classes_of_box_;
  bool is_by_class_;
  int most_of_class_;
  float overlap_;
  float below_least_score_;
  HostTensor scales_{.shape = {4}};
};

}  // namespace

void add_detection_rows(RowTable& table) {
  table.add_plain("NON_MAX_SUPPRESSION_V4", 5, suppress);
  table.add_plain("NON_MAX_SUPPRESSION_V5", 6, suppress);
  table
      .add("TFLite_Detection_PostProcess", 3,
           [](const Operator& op) -> Op { return Detection{FlexOptions{op.custom_options}}; })
      .is_custom = true;
}

}  // namespace fragflow::tflite
