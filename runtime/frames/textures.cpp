#include "fragflow/interop.h"

#include <cmath>

#include "base/errors.h"
#include "programs/interop.h"
#include "runtime/backend/dispatch.h"
#include "runtime/backend/tensors.h"
#include "runtime/frames/frame_source.h"

namespace fragflow {
namespace {

template <typename Options>
PixelTransfer transfer_of(const GlTexture& texture, const Options& options) {
  if (texture.width < 1 || texture.height < 1) {
    throw invalid_argument("the texture is given as {} x {}, expected at least 1 x 1", texture.width, texture.height);
  }
  const TextureRegion region = options.region.value_or(TextureRegion{0, 0, texture.width, texture.height});
  if (region.x < 0 || region.y < 0 || region.width < 1 || region.height < 1 ||
      region.width > texture.width - region.x || region.height > texture.height - region.y) {
    throw invalid_argument("region is {} x {} at ({}, {}), expected at least one pixel, within the texture's {} x {}",
                           region.width, region.height, region.x, region.y, texture.width, texture.height);
  }
  if (!std::isfinite(options.high - options.low) || options.low == options.high) {
    throw invalid_argument("low is {} and high is {}, expected two different finite values", options.low, options.high);
  }
  return {.region = region,
          .low = options.low,
          .high = options.high,
          .flip = options.flip,
          .interpolation = options.interpolation};
}

/// The tensor's shape as `[height, width, channels]`.
Shape picture_shape(const Tensor& image) {
  Shape shape = image.shape();
  if (shape.rank() == 2) shape = {shape[0], shape[1], 1};
  if (shape.rank() == 4 && shape[0] == 1) shape = {shape[1], shape[2], shape[3]};
  if (shape.rank() != 3 || shape[2] > 4 || shape.elements() == 0) {
    throw invalid_argument("image has shape {}, expected [height,width], [height,width,1 to 4] or a batch of one",
                           image.shape());
  }
  return shape;
}

/// Where the texture's red, green, blue and alpha come from.
std::array<int, 4> lanes_to_draw(std::string_view channels, int count) {
  constexpr std::array<std::string_view, 4> kUsual{"y", "ya", "rgb", "rgba"};
  if (channels.empty()) channels = kUsual[count - 1];
  const std::array<int, 4> held = lanes_of_channels(channels);
  if (static_cast<int>(channels.size()) != count) {
    throw invalid_argument("channels is \"{}\", expected a letter for each of the image's {}", channels, count);
  }
  std::array<int, 4> lanes{PixelTransfer::kZero, PixelTransfer::kZero, PixelTransfer::kZero, PixelTransfer::kOne};
  for (int lane = 0; lane < count; ++lane) {
    for (int colour = 0; colour < 4; ++colour) {
      if (held[lane] != colour && (held[lane] != PixelTransfer::kGrey || colour == 3)) continue;
      if (lanes[colour] < 4)
        throw invalid_argument("channels is \"{}\", which gives {} twice", channels, "rgba"[colour]);
      lanes[colour] = lane;
    }
  }
  return lanes;
}

}  // namespace

Tensor from_texture(const Backend& backend, const GlTexture& texture, const FromTextureOptions& options) try {
  expect_untraced_frame();
  PixelTransfer transfer = transfer_of(texture, options);
  transfer.lanes = lanes_of_channels(options.channels);
  const auto count = static_cast<int>(options.channels.size());
  const Extent<2> size = options.size.value_or(Extent<2>{transfer.region.height, transfer.region.width});
  if (size[0] < 1 || size[1] < 1) throw invalid_argument("size is [{},{}], expected at least [1,1]", size[0], size[1]);

  const Backend::Scope scope{backend};
  transfer.is_srgb =
      Engine::of(backend).context.bind_host_texture({texture.name, texture.width, texture.height}).is_srgb;
  return run(backend, FromPixelsProgram{transfer, texture, {size[0], size[1], count}});
} catch (const Error& error) {
  throw within("from_texture", error);
}

void to_texture(const Tensor& image, const GlTexture& texture, const ToTextureOptions& options) try {
  PixelTransfer transfer = transfer_of(texture, options);
  const Shape shape = picture_shape(image);
  transfer.lanes = lanes_to_draw(options.channels, shape[2]);

  const Backend::Scope scope{image.backend()};
  Engine& engine = Engine::of(image.backend());
  const gl::HostFormat format = engine.context.bind_host_texture({texture.name, texture.width, texture.height});
  if (!format.is_renderable) throw invalid_argument("texture {} has a format that GL cannot draw to", texture.name);
  transfer.is_srgb = format.is_srgb;
  const auto [x, y, width, height] = transfer.region;
  dispatch_to_host(engine, DrawProgram{transfer, shape}.spec(), image, texture.name, {x, y, width, height});
} catch (const Error& error) {
  throw within("to_texture", error);
}

}  // namespace fragflow
