#include "runtime/files/codecs/codecs.h"

#ifdef FRAGFLOW_WITHOUT_WEBP
fragflow::DecodedImage fragflow::decode_webp(std::string_view) { refuse_absent_codec("WebP", "libwebp"); }
#else

#include <webp/decode.h>

#include <memory>
#include <new>

#include "base/errors.h"
#include "runtime/files/elements.h"

namespace fragflow {
namespace {

void check_webp_status(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc{};
  if (status == VP8_STATUS_NOT_ENOUGH_DATA) refuse_damaged_image("it is cut off");
  if (status != VP8_STATUS_OK) refuse_damaged_image("its WebP data cannot be decoded");
}

}  // namespace

DecodedImage decode_webp(std::string_view file) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPDecoderConfig config;
  if (WebPInitDecoderConfig(&config) == 0) throw unimplemented("libwebp's version is not the one built against");
  check_webp_status(WebPGetFeatures(bytes, file.size(), &config.input));
  if (config.input.has_animation != 0) throw unimplemented("it is an animated WebP, expected a still one");
  DecodedImage image{config.input.height, config.input.width, config.input.has_alpha != 0 ? 4 : 3};
  check_image_size(image.height, image.width);
  check_image_is_backed(image, file, 8 + static_cast<std::int64_t>(decode_little_endian(file.substr(4, 4))));

  // A few bytes can hold a plain image of any size. So libwebp allocates: it touches a row only once that is decoded.
  config.output.colorspace = image.channels == 4 ? MODE_RGBA : MODE_RGB;
  const std::unique_ptr<WebPDecBuffer, void (*)(WebPDecBuffer*)> output{&config.output, WebPFreeDecBuffer};
  check_webp_status(WebPDecode(bytes, file.size(), &config));
  image.values.assign(output->u.RGBA.rgba, output->u.RGBA.rgba + image.size());
  return image;
}

}  // namespace fragflow
#endif
