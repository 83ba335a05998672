#pragma once

#include <string_view>

#include "runtime/files/image.h"

namespace fragflow {

/// Turns the pixels of a JPEG file as its Exif orientation says. Cameras store what the sensor saw, and viewers turn
/// it. Any other file, and one whose Exif data is damaged, leaves them as they are.
DecodedImage turn_upright(DecodedImage image, std::string_view file);

}  // namespace fragflow
