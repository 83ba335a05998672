#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace fragflow {

inline constexpr std::int64_t kMaxImagePixels = std::int64_t{1} << 27;

/// 8-bit pixels on the host, row by row from the top.
struct DecodedImage {
  int height = 0;
  int width = 0;
  int channels = 0;
  std::vector<std::uint8_t> values;
};

/// Reads a PNG, JPEG or BMP file, and turns it upright. `channels` is 1 to 4, or 0 for as many as the file has.
DecodedImage read_image(const std::filesystem::path& path, int channels);

/// The image stretched to another size, with a filter as wide as shrinking needs.
DecodedImage resize_image(DecodedImage image, int height, int width);

}  // namespace fragflow
