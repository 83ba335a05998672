#include <algorithm>
#include <random>

#include "fragflow/image.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/tensors.h"
#include "runtime/models/layers/layer_writer.h"

// TensorFlow.js's own versions of the image layers sample other places than Keras's, which these follow.

namespace fragflow {
namespace {

Flows lower_rescaling(const LayerWriter& l) {
  const Flow& x = l.input();
  const auto operand = [&](std::string_view key, std::optional<double> fallback) -> OpWriter::Input {
    std::vector<float> values = l.settings.numbers(key, fallback);
    if (values.size() == 1) return values[0];
    l.portable_if(false);
    const Shape shape = common_shape({static_cast<int>(values.size())}, {x.shape[-1]});
    return l.graph().constant({.shape = shape, .floats = std::move(values)});
  };
  const Edge scaled = l.multiply(x.edge, operand("scale", {}));
  return x.with(l.add(scaled, operand("offset", 0)));
}

/// The largest height and width within those of the images that have the proportions of `target`.
Edge write_proportional_size(const LayerWriter& l, Edge images, const std::vector<int>& target) {
  const Edge swapped = l.concat({l.lengths(images, 2, 3), l.lengths(images, 1, 2)});
  const Edge fitting = l.op("FloorDiv", {l.multiply(swapped, l.list(target)), l.list({target[1], target[0]})});
  return l.op("Maximum", {l.op("Minimum", {l.lengths(images, 1, 3), fitting}), l.integer(1)});
}

Edge write_central_crop(const LayerWriter& l, Edge images, Edge size) {
  const Edge begin = l.op("FloorDiv", {l.subtract(l.lengths(images, 1, 3), size), l.integer(2)});
  return l.op("Slice",
              {images, l.concat({l.list({0}), begin, l.list({0})}), l.concat({l.list({-1}), size, l.list({-1})})});
}

bool reads_nearest_pixel(const LayerWriter& l) {
  return l.settings.choice("interpolation", {"bilinear", "nearest"}) == "nearest";
}

// A CenterCrop whose images are too small takes the largest part of the right proportions, and enlarges it.
Flows lower_resizing(bool is_crop, const LayerWriter& l) {
  const Flow& x = l.input(4, 4);
  l.settings.refuse_flag("pad_to_aspect_ratio");
  l.settings.refuse_flag("antialias");
  const std::vector<int> target{l.settings.count("height"), l.settings.count("width")};
  const int channel_axis = l.settings.channels_first() ? 1 : 3;
  const Shape shape = with_axis_moved(x.shape, channel_axis, 3);
  Edge y = l.move_axis(x.edge, 4, channel_axis, 3);
  if (is_crop && shape[1] >= target[0] && shape[2] >= target[1]) {
    y = write_central_crop(l, y, l.list(target));
  } else {
    if (is_crop || l.settings.flag("crop_to_aspect_ratio", false)) {
      Edge size = write_proportional_size(l, y, target);
      if (is_crop) size = l.op("Minimum", {size, l.list(target)});
      y = write_central_crop(l, y, size);
    }
    y = l.op(!is_crop && reads_nearest_pixel(l) ? "ResizeNearestNeighbor" : "ResizeBilinear", {y, l.list(target)},
             {{"half_pixel_centers", true}});
  }
  return Flow{l.move_axis(y, 4, 3, channel_axis),
              with_axis_moved({shape[0], target[0], target[1], shape[3]}, 3, channel_axis)};
}

Flows lower_random_stretch(int axis, const LayerWriter& l) {
  const Flow& x = l.input(4, 4);
  std::vector<float> range = l.settings.numbers("factor");
  if (range.size() == 1) range = {-range[0], range[0]};
  if (range.size() != 2 || range[0] < -1 || range[1] < range[0]) {
    throw invalid_argument("factor has {} numbers, expected a bound or a range from at least -1", range.size());
  }
  const auto resize = reads_nearest_pixel(l) ? resize_nearest_neighbor : resize_bilinear;
  const auto code = [=](const Tensors& in, CallContext&) -> Tensors {
    // The new size is drawn on the host, so that nothing is read back.
    std::mt19937_64 random{next_seed(in[0].backend())};
    const double factor = 1 + range[0] + (range[1] - range[0]) * std::generate_canonical<double, 53>(random);
    Extent2 size{in[0].shape()[1], in[0].shape()[2]};
    size[axis - 1] = static_cast<int>(std::clamp<double>(size[axis - 1] * factor, 1, kMaxElements));
    return {resize(in[0], size, {.half_pixel_centers = true})};
  };
  return Flow{l.unless_training(x.edge, code, {x.edge}), with_length(x.shape, axis, -1)};
}

Flows lower_category_encoding(const LayerWriter& l) {
  const std::string mode = l.settings.choice("output_mode", {"multi_hot", "one_hot", "count"});
  const Flow& x = l.input(1, mode == "one_hot" ? kMaxRank : 2);
  const int tokens = l.settings.count("num_tokens");
  Edge ids = l.cast(x.edge, x.dtype, DType::int32);
  std::vector<int> dims = x.shape.dims();
  if (mode != "one_hot") {
    const Edge no_weights = l.graph().constant({.shape = {0}});
    return Flow{l.op("DenseBincount", {ids, l.integer(tokens), no_weights}, {{"binary_output", mode == "multi_hot"}}),
                with_length(x.shape, -1, tokens)};
  }
  if (x.rank() > 1 && dims.back() == 1) {
    ids = l.squeeze(ids, x.rank() - 1);
    dims.pop_back();
  }
  dims.push_back(tokens);
  return Flow{l.op("OneHot", {ids, l.integer(tokens), 1.0F, 0.0F}, {{"T", DType::float32}, {"axis", -1}}), dims};
}

}  // namespace

void add_preprocessing_layers(LayerTable& table) {
  table["Rescaling"] = {lower_rescaling, LayerKind::Masks::passed};
  table["Resizing"] = {.lower = std::bind_front(lower_resizing, false), .portable = false};
  table["CenterCrop"] = {.lower = std::bind_front(lower_resizing, true), .portable = false};
  table["RandomHeight"] = {.lower = std::bind_front(lower_random_stretch, 1), .portable = false};
  table["RandomWidth"] = {.lower = std::bind_front(lower_random_stretch, 2), .portable = false};
  // TensorFlow.js's layer overwrites its input's declared shape with its result's, and then refuses that input.
  table["CategoryEncoding"] = {.lower = lower_category_encoding, .portable = false, .takes_any_dtype = true};
}

}  // namespace fragflow
