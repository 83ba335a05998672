#include "runtime/formats/keras/layers/resizing.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include "fragflow/shaping.h"
#include "runtime/core/apply.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/slicing.h"
#include "runtime/ops/windows.h"

namespace fragflow {
namespace {

Tensor central_crop(const Tensor& images, const Length& height, const Length& width) {
  const Length top = (Length{images, 1} - height) / 2;
  const Length left = (Length{images, 2} - width) / 2;
  return apply_sized(kSlice, {images}, {top, left, height, width}, [](const Shape& box) {
    return SliceAttrs{{0, std::max(box[0], 0), std::max(box[1], 0), 0}, {-1, box[2], box[3], -1}};
  });
}

/// Pads both sides of one axis alike, as near to the proportions of `target` as that gets.
Tensor proportional_pad(const Tensor& images, const Extent2& target, float fill_value) {
  const auto padded = [=](const Tensors& in) {
    const Shape& shape = in[0].shape();
    Paddings margins(4);
    for (const int i : {0, 1}) {
      const int fitting = checked_length("a padded side", std::int64_t{shape[2 - i]} * target[i] / target[1 - i]);
      margins[1 + i].fill(std::max(fitting - shape[1 + i], 0) / 2);
    }
    return Tensors{pad(in[0], margins, fill_value)};
  };
  if (is_known(axes_of(images.shape(), 1, 3))) return padded({images})[0];
  const Shape shape = with_image_size(images.shape(), "the size", kUnknownLength);
  return once_shapes_are_known({"Resizing", padded}, {images}, {{images.dtype(), shape}})[0];
}

Flows lower_resizing(const LayerContext& l) {
  Tensor x = to_channels_last(l.input(4, 4), l.settings.data_format());
  const Extent2 target{l.settings.count("height"), l.settings.count("width")};
  const bool crops = l.settings.flag("crop_to_aspect_ratio", false);
  const bool pads = l.settings.flag("pad_to_aspect_ratio", false);
  l.settings.choice("fill_mode", {"constant"});
  const float fill_value = l.settings.number("fill_value", 0);
  if (crops && pads) throw invalid_argument("crop_to_aspect_ratio and pad_to_aspect_ratio are set, expected only one");
  if (crops) x = proportional_crop(x, target);
  if (pads) x = proportional_pad(x, target, fill_value);
  const Resizer resize = Resizer::read(l.settings, "bilinear", l.settings.flag("antialias", false));
  return from_channels_last(resize(x, target[0], target[1]), l.settings.data_format());
}

// Of images that are too small it takes the largest part of the right proportions, and enlarges it.
Flows lower_center_crop(const LayerContext& l) {
  const Tensor x = to_channels_last(l.input(4, 4), l.settings.data_format());
  const Extent2 target{l.settings.count("height"), l.settings.count("width")};
  const bool fits = x.shape()[1] >= target[0] && x.shape()[2] >= target[1];
  return from_channels_last(fits ? central_crop(x, target[0], target[1])
                                 : Resizer{}(proportional_crop(x, target, true), target[0], target[1]),
                            l.settings.data_format());
}

}  // namespace

Resizer Resizer::read(const SettingsReader& settings, const char* fallback, bool antialias) {
  using enum ResampleFilter::Kind;
  static const std::map<std::string, ResampleFilter::Kind> filters{
      {"bilinear", triangle}, {"bicubic", keys_cubic},           {"area", area},        {"lanczos3", lanczos3},
      {"lanczos5", lanczos5}, {"mitchellcubic", mitchell_cubic}, {"gaussian", gaussian}};
  const std::string name = settings.text("interpolation", fallback);
  if (name == "nearest") return {&kResizeNearest};
  if (name == "bilinear" && !antialias) return {&kResizeBilinear};
  if (name == "bicubic" && !antialias) return {&kResizeBicubic};
  const auto found = filters.find(name);
  if (found == filters.end()) throw unimplemented("the interpolation {:.80} is unknown", name);
  return {&kResizeFiltered, {found->second, antialias}};
}

Tensor Resizer::operator()(const Tensor& images, const Length& height, const Length& width) const {
  return apply_sized(*op, {images}, {height, width}, [filter = filter](const Shape& size) {
    return ResizeAttrs{{size[0], size[1]}, {.half_pixel_centers = true}, filter};
  });
}

Tensor proportional_crop(const Tensor& images, const Extent2& target, bool is_capped) {
  const auto side = [&](int i) {
    const Length fitting = shorter(Length{images, 1 + i}, Length{images, 2 - i} * target[i] / target[1 - i]);
    return longer(is_capped ? shorter(fitting, target[i]) : fitting, 1);
  };
  return central_crop(images, side(0), side(1));
}

void add_resizing_layers(LayerTable& table) {
  table["Resizing"] = {lower_resizing};
  table["CenterCrop"] = {lower_center_crop};
}

}  // namespace fragflow
