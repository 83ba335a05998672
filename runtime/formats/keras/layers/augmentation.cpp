#include <algorithm>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/expect.h"
#include "runtime/formats/keras/layers/resizing.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/windows.h"

// Layers that change images at random in training.

namespace fragflow {
namespace {

using ImageChange = std::function<Tensor(const Tensor& images)>;

struct DrawRange {
  /// One number for each image, in a shape that broadcasts to theirs.
  Tensor draw(const Tensor& images) const {
    return images.backend().random_uniform({images.shape()[0], 1, 1, 1}) * (high - low) + low;
  }

  float low = 0;
  float high = 1;
};

/// One number stands for the range from its negative.
DrawRange read_draw_range(const LayerContext& l, std::string_view key) {
  std::vector<float> ends = l.settings.numbers(key);
  if (ends.size() == 1) ends.push_back(-ends[0]);
  if (ends.size() != 2) throw invalid_argument("{} has {} numbers, expected a bound or a range", key, ends.size());
  return {std::min(ends[0], ends[1]), std::max(ends[0], ends[1])};
}

DrawRange read_value_range(const LayerContext& l) {
  return l.settings.has("value_range") ? read_draw_range(l, "value_range") : DrawRange{0, 255};
}

/// The change, which takes the channels last, for the layer's own format.
ImageChange in_layer_format(const LayerContext& l, const ImageChange& change) {
  return [change, format = l.settings.data_format()](const Tensor& x) {
    expect_rank("the input", x.shape(), 4);
    return from_channels_last(change(to_channels_last(x, format)), format);
  };
}

Tensor augmented(const LayerContext& l, const ImageChange& change) {
  return l.disturb(l.input(3, 4), in_layer_format(l, change));
}

/// For each image: the point `p`, counted from the centre, is read at `{{xx, xy}, {yx, yy}} p - {right, down}`.
struct AffineMotion {
  Tensor xx, xy, yx, yy, right, down;
};

Tensor moved_images(const LayerContext& l, const std::function<AffineMotion(const Tensor&, AffineMotion still)>& draw) {
  const std::string fill = l.settings.choice("fill_mode", {"reflect", "constant", "wrap", "nearest"});
  const bool is_nearest = l.settings.choice("interpolation", {"bilinear", "nearest"}) == "nearest";
  const TransformOptions options{is_nearest ? Interpolation::nearest : Interpolation::bilinear,
                                 fill == "reflect"    ? FillMode::reflect
                                 : fill == "constant" ? FillMode::constant
                                 : fill == "wrap"     ? FillMode::wrap
                                                      : FillMode::nearest,
                                 l.settings.number("fill_value", 0)};
  return augmented(l, [=](const Tensor& images) {
    const Shape& shape = images.shape();
    const Tensor zero = images.backend().full({shape[0], 1, 1, 1}, 0);
    const Tensor one = ones_like(zero);
    const auto [xx, xy, yx, yy, right, down] = draw(images, {one, zero, zero, one, zero, zero});
    const double x = (shape[2] - 1) / 2.0;
    const double y = (shape[1] - 1) / 2.0;
    const Tensors row{xx, xy, x - xx * x - xy * y - right, yx, yy, y - yx * x - yy * y - down, zero, zero};
    return transform(images, reshape(concat(row, 3), {shape[0], 8}), options);
  });
}

Flows lower_random_rotation(const LayerContext& l) {
  return moved_images(l, [turns = read_draw_range(l, "factor")](const Tensor& images, AffineMotion motion) {
    const Tensor angle = turns.draw(images) * (2 * std::numbers::pi);
    motion.xx = motion.yy = cos(angle);
    motion.yx = sin(angle);
    motion.xy = -motion.yx;
    return motion;
  });
}

// Without a factor for the width, images keep their proportions.
Flows lower_random_zoom(const LayerContext& l) {
  const DrawRange height = read_draw_range(l, "height_factor");
  const auto width = l.settings.has("width_factor") ? std::optional{read_draw_range(l, "width_factor")} : std::nullopt;
  return moved_images(l, [=](const Tensor& images, AffineMotion motion) {
    motion.yy = height.draw(images) + 1;
    motion.xx = width ? width->draw(images) + 1 : motion.yy;
    return motion;
  });
}

Flows lower_random_translation(const LayerContext& l) {
  const DrawRange height = read_draw_range(l, "height_factor");
  const DrawRange width = read_draw_range(l, "width_factor");
  return moved_images(l, [=](const Tensor& images, AffineMotion motion) {
    motion.down = height.draw(images) * images.shape()[1];
    motion.right = width.draw(images) * images.shape()[2];
    return motion;
  });
}

Flows lower_random_flip(const LayerContext& l) {
  const std::string mode = l.settings.choice("mode", {"horizontal_and_vertical", "horizontal", "vertical"});
  return augmented(l, [mode](Tensor images) {
    for (const int axis : {1, 2}) {
      if (mode == (axis == 1 ? "horizontal" : "vertical")) continue;
      images = where(DrawRange{}.draw(images) < 0.5, reverse(images, {axis}), images);
    }
    return images;
  });
}

// The factor says how far below 1, and how far above, the contrast may go.
Flows lower_random_contrast(const LayerContext& l) {
  const std::vector<float> reach = l.settings.numbers("factor");
  if (reach.empty() || reach.size() > 2) throw invalid_argument("factor has {} numbers, expected 1 or 2", reach.size());
  const DrawRange contrast{1 - reach.front(), 1 + reach.back()};
  return augmented(l, [contrast, values = read_value_range(l)](const Tensor& images) {
    const Tensor level = mean(images, {1, 2}, true);
    return clip((images - level) * contrast.draw(images) + level, values.low, values.high);
  });
}

Flows lower_random_brightness(const LayerContext& l) {
  return augmented(l, [share = read_draw_range(l, "factor"), values = read_value_range(l)](const Tensor& images) {
    return clip(images + share.draw(images) * (values.high - values.low), values.low, values.high);
  });
}

Flows lower_random_invert(const LayerContext& l) {
  DrawRange chance = read_draw_range(l, "factor");
  chance.low = std::max(chance.low, 0.0F);
  return augmented(l, [chance, top = read_value_range(l).high](const Tensor& images) {
    return where(DrawRange{}.draw(images) < chance.draw(images), top - images, images);
  });
}

Flows lower_random_grayscale(const LayerContext& l) {
  return augmented(l, [chance = l.settings.number("factor", 0.5)](const Tensor& images) {
    if (images.shape()[3] != 3) throw invalid_argument("the images have {} channels, expected 3", images.shape()[3]);
    const Tensors rgb = split(images, 3, 3);
    return where(DrawRange{}.draw(images) < chance, rgb[0] * 0.2989 + rgb[1] * 0.587 + rgb[2] * 0.114, images);
  });
}

// All images of a batch are cut at one place. At inference Keras 2 resizes them instead, and Keras 3 leaves them whole.
Flows lower_random_crop(const LayerContext& l) {
  const DataFormat format = l.settings.data_format();
  const Tensor x = to_channels_last(l.input(4, 4), format);
  const Extent2 size{l.settings.count("height"), l.settings.count("width")};
  const auto resized = [size](const Tensor& images) {
    return Resizer{}(proportional_crop(images, size), size[0], size[1]);
  };
  const auto cut = [=](const Tensors& in) {
    const int spare_rows = in[0].shape()[1] - size[0];
    const int spare_columns = in[0].shape()[2] - size[1];
    if (spare_rows < 0 || spare_columns < 0) return Tensors{resized(in[0])};
    const Backend backend = in[0].backend();
    const auto start = [&](int spare) {
      return cast(backend.random_uniform({1, 1}, {.high = spare + 1.0, .dtype = DType::int32}), DType::float32);
    };
    const Tensor zero = backend.full({1, 1}, 0);
    const Tensor one = ones_like(zero);
    const Tensor shift = concat({one, zero, start(spare_columns), zero, one, start(spare_rows), zero, zero}, 1);
    return Tensors{transform(in[0], shift, {.output_size = size})};
  };
  const bool keeps_size = follows_keras3(l);
  const TensorType type{x.dtype(), with_image_size(x.shape(), "the size", keeps_size ? kUnknownLength : size)};
  const auto training = [&] { return once_shapes_are_known({l.layer.kind, cut}, {x}, {type})[0]; };
  return from_channels_last(l.unless_training(keeps_size ? x : resized(x), training), format);
}

Flows lower_random_stretch(int axis, const LayerContext& l) {
  const Tensor& images = l.input(4, 4);
  const DrawRange range = read_draw_range(l, "factor");
  if (range.low < -1) throw invalid_argument("factor starts at {}, expected at least -1", range.low);
  const auto stretch = [=, resize = Resizer::read(l.settings, "bilinear")](const Tensor& x) {
    // Each run draws a new size, on the host, so no plan may hold one.
    if (is_symbol(x)) throw NeedsValues{};
    std::mt19937_64 random{next_seed(x.backend())};
    const double factor = 1 + range.low + (range.high - range.low) * std::generate_canonical<double, 53>(random);
    Extent2 size{x.shape()[1], x.shape()[2]};
    size[axis - 1] = static_cast<int>(std::clamp<double>(size[axis - 1] * factor, 1, kMaxElements));
    return resize(x, size[0], size[1]);
  };
  return l.disturb(images, stretch, with_length(images.shape(), axis, kUnknownLength));
}

// The settings matter only in training.
Flows lower_inference_only(const LayerContext& l) {
  for (const auto& [key, value] : l.layer.settings) l.settings.note(key, value);
  return l.refuse_training(l.input(), "this augmentation");
}

}  // namespace

void add_augmentation_layers(LayerTable& table) {
  table["RandomFlip"] = {lower_random_flip};
  table["RandomRotation"] = {lower_random_rotation};
  table["RandomZoom"] = {lower_random_zoom};
  table["RandomTranslation"] = {lower_random_translation};
  table["RandomCrop"] = {lower_random_crop};
  table["RandomContrast"] = {lower_random_contrast};
  table["RandomBrightness"] = {lower_random_brightness};
  table["RandomInvert"] = {lower_random_invert};
  table["RandomGrayscale"] = {lower_random_grayscale};
  table["RandomHeight"] = {std::bind_front(lower_random_stretch, 1)};
  table["RandomWidth"] = {std::bind_front(lower_random_stretch, 2)};
  for (const char* kind :
       {"AugMix", "CutMix", "Equalization", "MixUp", "RandAugment", "RandomColorDegeneration", "RandomColorJitter",
        "RandomElasticTransform", "RandomErasing", "RandomGaussianBlur", "RandomHue", "RandomPerspective",
        "RandomPosterization", "RandomSaturation", "RandomSharpness", "RandomShear", "Solarization"}) {
    table[kind] = {lower_inference_only};
  }
}

}  // namespace fragflow
