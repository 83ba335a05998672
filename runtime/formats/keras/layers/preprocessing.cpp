#include <algorithm>
#include <random>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/tensors.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/lengths.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/slicing.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

Flows lower_rescaling(const LayerContext& l) {
  const Tensor& x = l.input();
  const auto operand = [&](std::string_view key, std::optional<double> fallback) -> Operand {
    std::vector<float> values = l.settings.numbers(key, fallback);
    if (values.size() == 1) return values[0];
    const Shape shape = common_shape({static_cast<int>(values.size())}, {x.shape()[-1]});
    return l.constant({.shape = shape, .floats = std::move(values)});
  };
  const Tensor scaled = x * operand("scale", {});
  return scaled + operand("offset", 0);
}

Tensor central_crop(const Tensor& images, const Length& height, const Length& width) {
  const Length top = (Length{images, 1} - height) / 2;
  const Length left = (Length{images, 2} - width) / 2;
  return apply_sized(kSlice, {images}, {top, left, height, width}, [](const Shape& box) {
    return SliceAttrs{{0, std::max(box[0], 0), std::max(box[1], 0), 0}, {-1, box[2], box[3], -1}};
  });
}

/// The largest part of the images that has the proportions of `target`, and with `is_capped` is no larger.
Tensor proportional_crop(const Tensor& images, const Extent2& target, bool is_capped) {
  const auto side = [&](int i) {
    const Length fitting = shorter(Length{images, 1 + i}, Length{images, 2 - i} * target[i] / target[1 - i]);
    return longer(is_capped ? shorter(fitting, target[i]) : fitting, 1);
  };
  return central_crop(images, side(0), side(1));
}

const OpDef& read_resize_op(const LayerContext& l) {
  return l.settings.choice("interpolation", {"bilinear", "nearest"}) == "nearest" ? kResizeNearest : kResizeBilinear;
}

// A CenterCrop whose images are too small takes the largest part of the right proportions, and enlarges it.
Flows lower_resizing(bool is_crop, const LayerContext& l) {
  Tensor x = to_channels_last(l.input(4, 4), l.settings.data_format());
  l.settings.refuse_flag("pad_to_aspect_ratio");
  l.settings.refuse_flag("antialias");
  const Extent2 target{l.settings.count("height"), l.settings.count("width")};
  if (is_crop && x.shape()[1] >= target[0] && x.shape()[2] >= target[1]) {
    x = central_crop(x, target[0], target[1]);
  } else {
    if (is_crop || l.settings.flag("crop_to_aspect_ratio", false)) x = proportional_crop(x, target, is_crop);
    x = apply_op(is_crop ? kResizeBilinear : read_resize_op(l), {x}, ResizeAttrs{target, {.half_pixel_centers = true}});
  }
  return from_channels_last(x, l.settings.data_format());
}

Flows lower_random_stretch(int axis, const LayerContext& l) {
  const Tensor& images = l.input(4, 4);
  std::vector<float> range = l.settings.numbers("factor");
  if (range.size() == 1) range = {-range[0], range[0]};
  if (range.size() != 2 || range[0] < -1 || range[1] < range[0]) {
    throw invalid_argument("factor has {} numbers, expected a bound or a range from at least -1", range.size());
  }
  const auto stretch = [=, op = &read_resize_op(l)](const Tensor& x) {
    // Each run draws a new size, on the host, so no plan may hold one.
    if (is_symbol(x)) throw NeedsValues{};
    std::mt19937_64 random{next_seed(x.backend())};
    const double factor = 1 + range[0] + (range[1] - range[0]) * std::generate_canonical<double, 53>(random);
    Extent2 size{x.shape()[1], x.shape()[2]};
    size[axis - 1] = static_cast<int>(std::clamp<double>(size[axis - 1] * factor, 1, kMaxElements));
    return apply_op(*op, {x}, ResizeAttrs{size, {.half_pixel_centers = true}});
  };
  return l.disturb(images, stretch, with_length(images.shape(), axis, kUnknownLength));
}

Flows lower_category_encoding(const LayerContext& l) {
  const std::string mode = l.settings.choice("output_mode", {"multi_hot", "one_hot", "count"});
  const Tensor ids = cast(l.input(1, mode == "one_hot" ? kMaxRank : 2), DType::int32);
  const int tokens = l.settings.count("num_tokens");
  if (mode != "one_hot") return dense_bincount(ids, tokens, {.binary_output = mode == "multi_hot"});
  return one_hot(ids.rank() > 1 && ids.shape()[-1] == 1 ? squeeze(ids, {ids.rank() - 1}) : ids, tokens);
}

}  // namespace

void add_preprocessing_layers(LayerTable& table) {
  table["Rescaling"] = {lower_rescaling, LayerKind::Masks::passed};
  table["Resizing"] = {std::bind_front(lower_resizing, false)};
  table["CenterCrop"] = {std::bind_front(lower_resizing, true)};
  table["RandomHeight"] = {std::bind_front(lower_random_stretch, 1)};
  table["RandomWidth"] = {std::bind_front(lower_random_stretch, 2)};
  table["CategoryEncoding"] = {.lower = lower_category_encoding, .takes_any_dtype = true};
}

}  // namespace fragflow
