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
  std::vector<std::uint8_t> values{};

  /// How many values the whole image has.
  std::size_t size() const { return static_cast<std::size_t>(height) * width * channels; }
  /// Where a decoder writes a row. `values` grows only that far, so rows that a file lacks cost no memory.
  std::uint8_t* reach_row(int row);
};

/// Whether the file's extension, or else its first bytes, are those of a format that `read_image` reads.
bool is_image_file(const std::filesystem::path& path);

/// Reads a PNG, JPEG, WebP or BMP file, and turns it upright. `channels` is 1 to 4, or 0 for as many as it has.
DecodedImage read_image(const std::filesystem::path& path, int channels);

/// The image stretched to another size, with a filter as wide as shrinking needs.
DecodedImage resize_image(DecodedImage image, int height, int width);

}  // namespace fragflow
