#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "base/errors.h"
#include "runtime/files/codecs/codecs.h"
#include "runtime/files/elements.h"

namespace fragflow {
namespace {

constexpr std::size_t kBmpFileHeaderBytes = 14;
constexpr std::uint32_t kBmpCoreHeaderBytes = 12;  // OS/2's, with sides of 16 bits and colours of 3 bytes.
constexpr std::uint32_t kBmpPlain = 0;
constexpr std::uint32_t kBmpBitFields = 3;

std::uint32_t bmp_field(std::string_view file, std::size_t at, std::size_t size) {
  if (at + size > file.size()) refuse_damaged_image("it ends inside its header");
  return static_cast<std::uint32_t>(decode_little_endian(file.substr(at, size)));
}

struct BmpHeader {
  std::int64_t width = 0;
  std::int64_t height = 0;  ///< Negative if the top row comes first.
  std::uint32_t bits = 0;
  std::size_t pixels_at = 0;
  /// Where red, green, blue and alpha lie in a pixel, or in the palette's colour.
  std::array<std::uint32_t, 4> masks{0xFF0000, 0xFF00, 0xFF, 0};
  std::vector<std::uint32_t> palette;
};

BmpHeader read_bmp_header(std::string_view file) {
  const std::uint32_t size = bmp_field(file, kBmpFileHeaderBytes, 4);
  const bool is_core = size == kBmpCoreHeaderBytes;
  if (!is_core && size != 40 && size != 52 && size != 56 && size != 108 && size != 124) {
    throw unimplemented("its BMP header has {} bytes, expected 12, 40, 52, 56, 108 or 124", size);
  }
  BmpHeader header;
  header.pixels_at = bmp_field(file, 10, 4);
  header.width = static_cast<std::int32_t>(bmp_field(file, 18, is_core ? 2 : 4));
  header.height = static_cast<std::int32_t>(is_core ? bmp_field(file, 20, 2) : bmp_field(file, 22, 4));
  const std::uint32_t bits = header.bits = bmp_field(file, is_core ? 24 : 28, 2);
  const std::uint32_t compression = is_core ? kBmpPlain : bmp_field(file, 30, 4);
  if (compression != kBmpPlain && (compression != kBmpBitFields || (bits != 16 && bits != 32))) {
    throw unimplemented("it is a BMP with compression {}, expected an uncompressed one", compression);
  }
  if (bits != 24 && (bits > 32 || !std::has_single_bit(bits))) {
    refuse_damaged_image(fmt::format("a pixel has {} bits", bits));
  }

  std::size_t end = kBmpFileHeaderBytes + size;
  if (compression == kBmpBitFields) {
    constexpr std::size_t kMasksAt = 54;
    for (std::size_t i = 0; i < (size >= 56 ? 4 : 3); ++i) header.masks[i] = bmp_field(file, kMasksAt + 4 * i, 4);
    if (std::min({header.masks[0], header.masks[1], header.masks[2]}) == 0)
      refuse_damaged_image("a colour has no bits");
    end = std::max(end, kMasksAt + 12);
  } else if (bits == 16) {
    header.masks = {0x7C00, 0x3E0, 0x1F, 0};
  } else if (bits == 32) {
    header.masks[3] = 0xFF000000;
  }
  if (header.pixels_at < end) refuse_damaged_image("its pixels start inside its header");
  const std::size_t entry = is_core ? 3 : 4;
  for (; bits <= 8 && end + entry <= header.pixels_at && header.palette.size() < 1U << bits; end += entry) {
    header.palette.push_back(bmp_field(file, end, 3));
  }
  return header;
}

std::uint32_t bmp_colour(const BmpHeader& header, std::string_view row, std::size_t x) {
  const std::size_t bit = x * header.bits;
  if (header.bits > 8) return bmp_field(row, bit / 8, header.bits / 8);
  const std::uint32_t index = (bmp_field(row, bit / 8, 1) >> (8 - header.bits - bit % 8)) % (1U << header.bits);
  if (index >= header.palette.size()) refuse_damaged_image("a pixel names a colour that the palette lacks");
  return header.palette[index];
}

}  // namespace

DecodedImage decode_bmp(std::string_view file) {
  const BmpHeader header = read_bmp_header(file);
  check_image_size(std::abs(header.height), header.width);
  DecodedImage image{static_cast<int>(std::abs(header.height)), static_cast<int>(header.width),
                     header.masks[3] == 0 ? 3 : 4};
  const std::int64_t stride = (header.width * header.bits + 31) / 32 * 4;
  check_image_is_backed(image, file, static_cast<std::int64_t>(header.pixels_at) + stride * image.height);

  image.values.reserve(image.size());
  std::uint32_t bits_seen = 0;
  for (int y = 0; y < image.height; ++y) {
    const std::string_view row =
        file.substr(header.pixels_at + stride * (header.height < 0 ? y : image.height - 1 - y));
    for (int x = 0; x < image.width; ++x) {
      const std::uint32_t colour = bmp_colour(header, row, x);
      bits_seen |= colour;
      for (int channel = 0; channel < image.channels; ++channel) {
        const std::uint64_t mask = header.masks[channel];
        image.values.push_back(static_cast<std::uint8_t>(((colour & mask) * 255 + mask / 2) / mask));
      }
    }
  }
  // Most writers of 32 bits leave the fourth byte 0, and mean no transparency by it.
  if (image.channels == 4 && (bits_seen & header.masks[3]) == 0) {
    for (std::size_t alpha = 3; alpha < image.values.size(); alpha += 4) image.values[alpha] = 255;
  }
  return image;
}

}  // namespace fragflow
