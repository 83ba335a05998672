#include "runtime/files/codecs/codecs.h"

#ifdef FRAGFLOW_WITHOUT_JPEG
fragflow::DecodedImage fragflow::decode_jpeg(std::string_view, bool) { refuse_absent_codec("JPEG", "libjpeg"); }
#else

#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <span>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/errors.h"

namespace fragflow {
namespace {

/// Each scan of a progressive file goes over the whole image, however few bytes it has. Encoders write about ten.
constexpr int kMaxJpegScans = 500;

/// Adobe's marker says that the file stores what the inks leave of the light. Without it, it stores the inks.
void convert_inks_to_rgb(DecodedImage& image, bool is_adobe) {
  std::vector<std::uint8_t>& values = image.values;
  const auto light = [&](std::size_t at) { return is_adobe ? values[at] : 255 - values[at]; };
  image.channels = 3;
  for (std::size_t i = 0; i < image.size(); ++i) {
    const std::size_t pixel = i / 3 * 4;
    values[i] = static_cast<std::uint8_t>((light(pixel + i % 3) * light(pixel + 3) + 127) / 255);
  }
  values.resize(image.size());
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// libjpeg reports an error by a jump to here, so nothing that it jumps over may have a destructor.
  void decode(std::string_view file, bool prefer_grey, DecodedImage& image) {
    if (setjmp(on_error_) != 0) refuse();
    read_header(file, image);
    if (prefer_grey && jpeg_.jpeg_color_space == JCS_YCbCr) jpeg_.out_color_space = JCS_GRAYSCALE;
    jpeg_start_decompress(&jpeg_);
    image.channels = jpeg_.output_components;
    for (int y = 0; y < image.height; ++y) {
      JSAMPROW row = image.reach_row(y);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (jpeg_.out_color_space == JCS_CMYK) convert_inks_to_rgb(image, jpeg_.saw_Adobe_marker != 0);
    jpeg_finish_decompress(&jpeg_);
  }

 private:
  void read_header(std::string_view file, DecodedImage& image) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.arith_code != 0) throw unimplemented("it is a JPEG with arithmetic coding, expected Huffman coding");
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      throw unimplemented("it is a JPEG of {} components, expected 1, 3 or 4", jpeg_.num_components);
    }
    image.height = static_cast<int>(jpeg_.image_height);
    image.width = static_cast<int>(jpeg_.image_width);
    check_image_size(image.height, image.width);
    std::int64_t blocks = 0;
    for (const jpeg_component_info& component : std::span(jpeg_.comp_info, jpeg_.num_components)) {
      blocks += std::int64_t{component.height_in_blocks} * component.width_in_blocks;
    }
    check_image_is_backed(image, file, blocks / 8);  // A block's mean takes at least a bit.
  }

  [[noreturn]] void refuse() {
    if (jpeg_.input_scan_number > kMaxJpegScans) {
      throw resource_exhausted("it has more than the limit of {} scans", kMaxJpegScans);
    }
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc{};
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause.data());
    refuse_damaged_image(cause.data());
  }

  static void fail(j_common_ptr jpeg) { std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->on_error_, 1); }

  /// libjpeg only warns of missing or broken data, and makes pixels up. A few warnings are of cameras' harmless habits.
  static void warn(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                             code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) fail(jpeg);
  }

  static void limit_scans(j_common_ptr jpeg) {
    if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxJpegScans) fail(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{limit_scans};
  std::jmp_buf on_error_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view file, bool prefer_grey) {
  DecodedImage image;
  JpegDecoder{}.decode(file, prefer_grey, image);
  return image;
}

}  // namespace fragflow
#endif
