#include "fragflow/conv.h"
#include "fragflow/pool.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/formats/keras/layers/resizing.h"
#include "runtime/ops/block_moves.h"
#include "runtime/ops/windows.h"

// Operations on images.

namespace fragflow {
namespace {

/// Applies a function of a batch of images with their channels last. With `is_sequence`, the first argument has no
/// rows; otherwise it may have no batch.
Tensor on_images(const OperationCall& c, int format_place, bool is_sequence,
                 const std::function<Tensor(const Tensor&)>& change) {
  const Tensor x = c.floats(0);
  const DataFormat format = c.data_format(format_place);
  if (x.rank() != 3 && x.rank() != 4) throw unimplemented("the input has shape {}, expected 3 or 4 axes", x.shape());
  if (x.rank() == 4) return from_channels_last(change(to_channels_last(x, format)), format);
  const int added = !is_sequence ? 0 : format == DataFormat::channels_last ? 1 : 2;
  return squeeze(from_channels_last(change(to_channels_last(expand_dims(x, added), format)), format), {added});
}

/// A number for rows and one for columns, from one for all, one for each spatial axis, or one for each axis.
Extent2 spatial_argument(const OperationCall& c, int place, int format_place, Extent2 fallback) {
  if (!c.has(place)) return fallback;
  std::vector<int> given = c.integers(place);
  if (given.size() > 2) {
    const auto channels =
        c.data_format(format_place) == DataFormat::channels_last ? given.end() - 1 : given.begin() + 1;
    if (given[0] != 1 || *channels != 1) c.refuse(place, "1 for the batch and the channels");
    given.erase(channels);
    given.erase(given.begin());
  }
  if (given.empty() || given.size() > 2) c.refuse(place, "a number for each spatial axis");
  return {c.tensor(0).rank() == 3 && given.size() == 1 ? 1 : given.front(), given.back()};
}

Padding padding_argument(const OperationCall& c, int place) {
  return c.choice(place, {"valid", "same"}) == "same" ? Padding::same() : Padding::valid();
}

Flows lower_resize_operation(const OperationCall& c) {
  const Lengths size = c.lengths(1);
  if (size.size() != 2) c.refuse(1, "a height and a width");
  const LayerSettings given{{"interpolation", c.text(2, "bilinear")}};
  LayerSettings resolved;
  const Resizer resize = Resizer::read({given, resolved}, "bilinear", c.flag(3));
  // These matter only to padding, which is refused.
  for (const int place : {6, 7}) c.find(place);
  const Tensor y = on_images(c, 5, false, [&](const Tensor& x) {
    return resize(c.flag(4) ? proportional_crop(x, {size[0].known(), size[1].known()}) : x, size[0], size[1]);
  });
  return c.text(2, "") == "nearest" ? cast(y, c.tensor(0).dtype()) : y;
}

Flows lower_pool_operation(Tensor (*pool)(const Tensor&, const Pool2DOptions&), const OperationCall& c) {
  const Extent2 size = spatial_argument(c, 1, 4, 1);
  const Pool2DOptions options{size, spatial_argument(c, 2, 4, c.is_tensorflow ? 1 : size), padding_argument(c, 3)};
  return on_images(c, 4, true, [&](const Tensor& x) { return pool(x, options); });
}

Flows lower_conv_operation(Tensor (*convolve)(const Tensor&, const Tensor&, const Conv2DOptions&),
                           const OperationCall& c) {
  const Conv2DOptions options{spatial_argument(c, 2, 4, 1), padding_argument(c, 3), spatial_argument(c, 5, 4, 1)};
  const Tensor kernel = c.floats(1).rank() == 3 ? expand_dims(c.floats(1), 0) : c.floats(1);
  c.flag(6);
  return on_images(c, 4, true, [&](const Tensor& x) { return convolve(x, kernel, options); });
}

Flows lower_patches_operation(const OperationCall& c) {
  if (c.tensor(0).rank() != 4) c.refuse(0, "a batch of images");
  const Extent2 size = spatial_argument(c, 1, 5, 1);
  const Window<2> window{size, spatial_argument(c, 2, 5, size), spatial_argument(c, 3, 5, 1), padding_argument(c, 4)};
  return on_images(c, 5, false, [&](const Tensor& x) { return extract_image_patches(x, window); });
}

}  // namespace

void add_image_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("Resize resize",
            "images size interpolation|method antialias crop_to_aspect_ratio data_format fill_mode fill_value",
            lower_resize_operation);
  table.add("RGBToGrayscale rgb_to_grayscale", "images data_format", [](C c) {
    if (c.tensor(0).dtype() != DType::float32) c.refuse(0, "floats");
    const Tensor shares = c.constant({.shape = {3}, .floats = {0.2989F, 0.587F, 0.114F}});
    return on_images(c, 1, false, [&](const Tensor& x) { return x.shape()[3] == 1 ? x : sum(x * shares, 3, true); });
  });
  table.add("flip_left_right", "image", [](C c) { return reverse(c.tensor(0), {-2}); });
  table.add("flip_up_down", "image", [](C c) { return reverse(c.tensor(0), {-3}); });
  table.add("DepthToSpace depth_to_space", "x block_size data_format",
            [](C c) { return depth_to_space(c.tensor(0), c.integer(1), c.data_format(2)); });
  table.add("SpaceToDepth space_to_depth", "x block_size data_format",
            [](C c) { return space_to_depth(c.tensor(0), c.integer(1), c.data_format(2)); });
  table.add("ExtractPatches extract_patches", "images size|sizes strides dilation_rate|rates padding data_format",
            lower_patches_operation);
  constexpr std::string_view kPool = "inputs pool_size|ksize strides padding data_format";
  table.add("MaxPool max_pool max_pool1d max_pool2d", kPool, std::bind_front(lower_pool_operation, max_pool));
  table.add("AveragePool avg_pool avg_pool1d avg_pool2d", kPool, std::bind_front(lower_pool_operation, avg_pool));
  constexpr std::string_view kConv =
      "inputs kernel|filter|filters strides|stride padding data_format dilation_rate|dilations use_cudnn_on_gpu";
  table.add("Conv conv1d conv2d", kConv, std::bind_front(lower_conv_operation, conv2d));
  table.add("DepthwiseConv depthwise_conv2d", kConv, std::bind_front(lower_conv_operation, depthwise_conv2d));
}

}  // namespace fragflow
