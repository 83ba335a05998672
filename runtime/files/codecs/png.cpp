#include "runtime/files/codecs/codecs.h"

#ifdef FRAGFLOW_WITHOUT_PNG
fragflow::DecodedImage fragflow::decode_png(std::string_view) { refuse_absent_codec("PNG", "libpng"); }
#else

#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <new>

namespace fragflow {
namespace {

/// Deflate's best case is 258 bytes in 2 bits.
constexpr std::int64_t kBestDeflateRatio = 1032;

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : file_{file}, unread_{file} {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  /// libpng reports an error by a jump to here, so nothing that it jumps over may have a destructor.
  void decode(DecodedImage& image) {
    if (info_ == nullptr) throw std::bad_alloc{};
    if (setjmp(png_jmpbuf(png_)) != 0) refuse_damaged_image(cause_.data());
    read_header(image);
    read_pixels(image);
  }

 private:
  void read_header(DecodedImage& image) {
    png_set_read_fn(png_, this, read_bytes);
    png_set_crc_action(png_, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Text and profiles stay compressed.
    png_read_info(png_, info_);
    image.height = static_cast<int>(png_get_image_height(png_, info_));
    image.width = static_cast<int>(png_get_image_width(png_, info_));
    check_image_size(image.height, image.width);
    const auto row_bytes = static_cast<std::int64_t>(png_get_rowbytes(png_, info_));
    check_image_is_backed(image, file_, row_bytes * image.height / kBestDeflateRatio);
  }

  void read_pixels(DecodedImage& image) {
    png_set_benign_errors(png_, 0);  // Among them is a wrong checksum of the pixels.
    png_set_expand(png_);
    png_set_strip_16(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image.channels = png_get_channels(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < image.height; ++y) png_read_row(png_, image.reach_row(y), nullptr);
    }
    png_read_end(png_, nullptr);
  }

  static void read_bytes(png_structp png, png_bytep bytes, std::size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut off");
    std::copy_n(unread.begin(), count, bytes);
    unread.remove_prefix(count);
  }

  static void fail(png_structp png, png_const_charp cause) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_;
    std::string_view{cause}.copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  std::string_view file_;
  std::string_view unread_;
  std::array<char, 200> cause_{};
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

DecodedImage decode_png(std::string_view file) {
  DecodedImage image;
  PngDecoder{file}.decode(image);
  return image;
}

}  // namespace fragflow
#endif
