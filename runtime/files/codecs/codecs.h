#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/files/image.h"

// Each decoder gives the channels that its file has, and throws if the file is cut off or damaged. None fills memory on
// the word of a header alone.

namespace fragflow {

DecodedImage decode_bmp(std::string_view file);
DecodedImage decode_png(std::string_view file);
DecodedImage decode_webp(std::string_view file);
/// With `prefer_grey`, a file that stores its luminance gives that alone.
DecodedImage decode_jpeg(std::string_view file, bool prefer_grey);

/// Refuses an image that has no pixels, or more than the limit.
void check_image_size(std::int64_t height, std::int64_t width);
/// Refuses a file that is shorter than the best case for an image of this size in its format.
void check_image_is_backed(const DecodedImage& image, std::string_view file, std::int64_t least_bytes);
[[noreturn]] void refuse_damaged_image(std::string_view cause);
[[noreturn]] void refuse_absent_codec(std::string_view format, std::string_view library);

}  // namespace fragflow
