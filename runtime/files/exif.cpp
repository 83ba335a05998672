#include "runtime/files/exif.h"

#include <algorithm>

namespace fragflow {
namespace {

/// An unsigned field of `size` bytes, or 0 if it lies past the end.
std::size_t exif_field(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  if (at > bytes.size() || size > bytes.size() - at) return 0;
  std::size_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value = value * 256 + static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

/// The TIFF structure in a JPEG file's Exif segment.
std::string_view find_exif(std::string_view file) {
  constexpr std::string_view kSignature{"Exif\0\0", 6};
  constexpr std::size_t kStartOfImage = 0xFFD8;
  constexpr std::size_t kStartOfScan = 0xFFDA;
  constexpr std::size_t kApplication1 = 0xFFE1;
  if (exif_field(file, 0, 2, true) != kStartOfImage) return {};
  for (std::size_t at = 2; at + 4 <= file.size();) {
    const std::size_t marker = exif_field(file, at, 2, true);
    const std::size_t length = exif_field(file, at + 2, 2, true);  // It counts itself.
    if (marker == kStartOfScan || length < 2) break;
    const std::string_view segment = file.substr(at + 4, length - 2);
    if (marker == kApplication1 && segment.starts_with(kSignature)) return segment.substr(kSignature.size());
    at += 2 + length;
  }
  return {};
}

std::size_t exif_orientation(std::string_view tiff) {
  constexpr std::size_t kOrientationTag = 0x0112;
  constexpr std::size_t kEntryBytes = 12;
  const auto field = [&](std::size_t at, std::size_t size) {
    return exif_field(tiff, at, size, tiff.starts_with("MM"));
  };
  const std::size_t directory = field(4, 4);
  for (std::size_t i = 0; i < field(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntryBytes;
    if (field(entry, 2) == kOrientationTag) return field(entry + 8, 2);
  }
  return 1;
}

}  // namespace

DecodedImage turn_upright(DecodedImage image, std::string_view file) {
  const std::size_t orientation = exif_orientation(find_exif(file));
  if (orientation < 2 || orientation > 8) return image;
  // Of the stored picture's axes.
  const bool swaps = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;

  DecodedImage upright{swaps ? image.width : image.height, swaps ? image.height : image.width, image.channels, {}};
  upright.values.reserve(image.values.size());
  for (int y = 0; y < upright.height; ++y) {
    for (int x = 0; x < upright.width; ++x) {
      std::ptrdiff_t row = swaps ? x : y;
      std::ptrdiff_t column = swaps ? y : x;
      if (reverses_rows) row = image.height - 1 - row;
      if (reverses_columns) column = image.width - 1 - column;
      const auto pixel = image.values.begin() + (row * image.width + column) * image.channels;
      upright.values.insert(upright.values.end(), pixel, pixel + image.channels);
    }
  }
  return upright;
}

}  // namespace fragflow
