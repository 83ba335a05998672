#include "fragflow/image.h"
#include "fragflow/reduce.h"
#include "runtime/core/expect.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/suppression.h"

// Resizing, warping and picking boxes.

namespace fragflow {
namespace {

Extent2 image_size_input(const OpInputs& in, int index) {
  const std::vector<int> size = in.ints(index, 2);
  return {size[0], size[1]};
}

Interpolation interpolation_named(const std::string& name) {
  if (name == "bilinear" || name == "BILINEAR") return Interpolation::bilinear;
  if (name == "nearest" || name == "NEAREST") return Interpolation::nearest;
  throw invalid_argument("the interpolation is {}, expected bilinear or nearest", name);
}

FillMode fill_mode_named(const std::string& name) {
  if (name == "CONSTANT") return FillMode::constant;
  if (name == "REFLECT") return FillMode::reflect;
  if (name == "WRAP") return FillMode::wrap;
  if (name == "NEAREST") return FillMode::nearest;
  throw invalid_argument("fill_mode is {}, expected CONSTANT, REFLECT, WRAP or NEAREST", name);
}

ResizeOptions resize_attrs(const Attrs& attrs) {
  return {attrs.get("align_corners", false), attrs.get("half_pixel_centers", false)};
}

void add_resize_ops(OpTable& table) {
  for (const auto& [name, resize] : {std::pair{"ResizeBilinear", &resize_bilinear},
                                     {"ResizeNearestNeighbor", &resize_nearest_neighbor},
                                     {"ResizeBicubic", &resize_bicubic}}) {
    table.add_with_attrs(name, 2, [resize = resize](const Attrs& attrs) -> Op {
      return
          [=, options = resize_attrs(attrs)](OpInputs& in) { return resize(in[0], image_size_input(in, 1), options); };
    });
  }
  table.add_with_attrs("ResizeBilinearGrad", 2, [](const Attrs& attrs) -> Op {
    return [options = resize_attrs(attrs)](OpInputs& in) {
      const Extent2 size{in[0].shape()[1], in[0].shape()[2]};
      return input_gradient([&](const Tensor& x) { return resize_bilinear(x, size, options); }, in[1], in[0]);
    };
  });
  table.add_with_attrs("ResizeNearestNeighborGrad", 2, [](const Attrs& attrs) -> Op {
    return [options = resize_attrs(attrs)](OpInputs& in) {
      const Shape& dy = in[0].shape();
      const Extent2 from = image_size_input(in, 1);
      return input_gradient(
          [&](const Tensor& x) {
            return resize_nearest_neighbor(x, {dy[1], dy[2]}, options);
          },
          in.backend.zeros({dy[0], from[0], from[1], dy[3]}), in[0]);
    };
  });
}

/// Each version adds an input: the overlap, the least score, then sigma. The second output is the scores or the count.
Op suppression_op(bool gives_scores, const Attrs& attrs) {
  return [gives_scores, padded = attrs.get("pad_to_max_output_size", false),
          overlap = attrs.get("iou_threshold", 0.5F)](OpInputs& in) {
    NonMaxSuppressionOptions options{.max_output_size = in.integer(2), .iou_threshold = overlap};
    if (in.size() > 3) options.iou_threshold = static_cast<float>(in.number(3));
    if (in.size() > 4) options.score_threshold = static_cast<float>(in.number(4));
    if (in.size() > 5) options.soft_nms_sigma = static_cast<float>(in.number(5));
    const auto results = [&](const Tensor& indices, const Tensor& scores, const Tensor& count) {
      return gives_scores ? OpResults{indices, scores, count} : OpResults{indices, count};
    };
    if (padded) {
      expect_rank("scores", in[1].shape(), 1);
      const auto [indices, scores, count] = padded_non_max_suppression(in[0], in[1], options);
      return results(maximum(indices, 0), scores, count);
    }
    const auto [indices, scores] = non_max_suppression(in[0], in[1], options);
    return results(indices, scores, in.constant(HostTensor::scalar(indices.shape()[0])));
  };
}

Op combined_suppression_op(const Attrs& attrs) {
  return [pads = attrs.get("pad_per_class", false), clips = attrs.get("clip_boxes", true)](OpInputs& in) {
    const CombinedSuppressionResult kept =
        combined_non_max_suppression(in[0], in[1],
                                     {in.integer(2), in.integer(3), static_cast<float>(in.number(4)),
                                      static_cast<float>(in.number(5)), pads, clips});
    return OpResults{kept.boxes, kept.scores, kept.classes, kept.valid_detections};
  };
}

}  // namespace

void add_image_ops(OpTable& table) {
  add_resize_ops(table);
  table.add_with_attrs("CropAndResize", 4, [](const Attrs& attrs) -> Op {
    return [method = interpolation_named(attrs.get<std::string>("method", "bilinear")),
            outside = attrs.get("extrapolation_value", 0.0F)](OpInputs& in) {
      return crop_and_resize(cast(in[0], DType::float32), in[1], in[2], {image_size_input(in, 3), method, outside});
    };
  });
  table.add_with_attrs("ImageProjectiveTransformV3", {3, 4}, [](const Attrs& attrs) -> Op {
    return [method = interpolation_named(attrs.get<std::string>("interpolation")),
            mode = fill_mode_named(attrs.get<std::string>("fill_mode", "CONSTANT"))](OpInputs& in) {
      const auto fill = static_cast<float>(in.size() == 4 ? in.number(3) : 0);
      return transform(in[0], in[1], {method, mode, fill, image_size_input(in, 2)});
    };
  });
  table.alias("ImageProjectiveTransformV3", {"ImageProjectiveTransformV2"});
  table.add_with_attrs("NonMaxSuppression", {3, 5}, std::bind_front(suppression_op, false)).output_names = {
      "selected_indices", "valid_outputs"};
  table.alias("NonMaxSuppression", {"NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4"});
  table.add_with_attrs("NonMaxSuppressionV5", 6, std::bind_front(suppression_op, true)).output_names = {
      "selected_indices", "selected_scores", "valid_outputs"};
  table.add_with_attrs("CombinedNonMaxSuppression", 6, combined_suppression_op).output_names = {
      "nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"};
  table.add("AdjustContrastv2", 2, [](OpInputs& in) {
    const Tensor level = mean(in[0], {-3, -2}, true);
    return (in[0] - level) * in[1] + level;
  });
}

}  // namespace fragflow
