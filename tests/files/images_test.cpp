#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>

// It needs <cstdio> before it.
#include <jpeglib.h>

#include "fragflow/fit.h"
#include "fragflow/io.h"
#include "runtime/files/elements.h"
#include "runtime/files/file.h"
#include "runtime/files/image.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using namespace std::string_literals;
using Levels = std::vector<std::uint8_t>;

std::string big_endian_word(std::uint64_t value) {
  const std::string bytes = encode_little_endian(value, 4);
  return {bytes.rbegin(), bytes.rend()};
}

std::string png_chunk(const std::string& named) {
  return big_endian_word(named.size() - 4) + named +
         big_endian_word(crc32(0, reinterpret_cast<const Bytef*>(named.data()), named.size()));
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

/// `layout` is the header's last five bytes: bits, colour type, two zeros and interlacing.
std::string png_file(int width, int height, const std::string& layout, const std::string& chunks) {
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR" + big_endian_word(width) + big_endian_word(height) + layout) + chunks +
         png_chunk("IEND");
}

std::string png_claiming(int width, int height) {
  return png_file(width, height, "\x08\x02\0\0\0"s, png_chunk("IDAT" + deflated("\0abc"s)));
}

/// `extra` follows the header of 40 bytes: masks or a palette.
std::string bmp_file(int width, int height, int bits, const std::string& rows, const std::string& extra = "",
                     int compression = 0) {
  const auto word = [](std::uint32_t value) { return encode_little_endian(value, 4); };
  return "BM" + word(54 + extra.size() + rows.size()) + word(0) + word(54 + extra.size()) + word(40) + word(width) +
         word(height) + word(1 + bits * 65'536) + word(compression) + std::string(20, '\0') + extra + rows;
}

/// 16 x 16 pixels of one colour.
std::string jpeg_file(const Levels& colour, const std::function<void(jpeg_compress_struct&)>& adjust) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  Levels room(1 << 16);  // Memory from a DLL could not be freed here.
  unsigned char* bytes = room.data();
  unsigned long size = room.size();
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = jpeg.image_height = 16;
  jpeg.input_components = static_cast<int>(colour.size());
  jpeg.in_color_space = colour.size() == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  adjust(jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  Levels row;
  for (int x = 0; x < 16; ++x) row.insert(row.end(), colour.begin(), colour.end());
  for (JSAMPROW start = row.data(); jpeg.next_scanline < 16;) jpeg_write_scanlines(&jpeg, &start, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return {bytes, bytes + size};
}

std::string progressive_jpeg() {
  return jpeg_file({200, 100, 50}, [](jpeg_compress_struct& jpeg) { jpeg_simple_progression(&jpeg); });
}

/// One row.
std::string webp_file(const Levels& rgba, bool is_lossless) {
  std::uint8_t* bytes = nullptr;
  const int width = static_cast<int>(rgba.size() / 4);
  const std::size_t size = is_lossless ? WebPEncodeLosslessRGBA(rgba.data(), width, 1, 4 * width, &bytes)
                                       : WebPEncodeRGBA(rgba.data(), width, 1, 4 * width, 100, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

/// Decodes files, under a name that says nothing of their format.
class ImageDecoding {
 public:
  Levels operator()(const std::string& file, int channels = 0) const {
    std::ofstream{folder_ / "picture", std::ios::binary} << file;
    return read_image(folder_ / "picture", channels).values;
  }

  bool starts_near(const std::string& file, const Levels& colour) const {
    return std::equal(colour.begin(), colour.end(), (*this)(file).begin(),
                      [](int a, int b) { return std::abs(a - b) < 4; });
  }

  CheckResult is_refused(const std::string& file, const std::string& cause,
                         ErrorCode code = ErrorCode::invalid_argument) const {
    return refuses([&] { (*this)(file); }, {"picture", cause}, code);
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace

TEST_CASE("images keep their pixels, in any range and number of channels", "[files][image]") {
  const TemporaryFolder folder;
  for (const int channels : {1, 2, 3, 4}) {
    const Tensor levels = random_ints({5, 7, channels}, channels, 0, 255);
    save_image(folder / "x.PNG", levels, {.high = 255});
    CHECK(matches(load_image(gpu(), folder / "x.PNG", {.channels = 0, .high = 255}), Array{levels}, {0, 0}));
  }
  const std::string name = GENERATE("x.png", "x.bmp", "x.jpg");
  save_image(folder / name, gpu().tensor({1, 1, 4, 1}, {NAN, -9.0F, 0.2F, 9.0F}), {.low = -1});
  CHECK(matches(load_image(gpu(), folder / name, {.channels = 1, .low = -1}), {1, 4, 1}, {-1, -1, 0.2, 1},
                {0, name == "x.jpg" ? 0.05 : 1e-6}));
  CHECK(load_image(gpu(), folder / name).shape() == Shape{1, 4, 3});
}

TEST_CASE("a photograph is turned as its Exif orientation says", "[files][image]") {
  // Where the stored pixels, 0 1 2 above 3 4 5, are meant to appear under orientations 1 to 8.
  const std::vector<std::vector<double>> shown = {{0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0},
                                                  {3, 4, 5, 0, 1, 2}, {0, 3, 1, 4, 2, 5}, {3, 0, 4, 1, 5, 2},
                                                  {5, 2, 4, 1, 3, 0}, {2, 5, 1, 4, 0, 3}};
  const TemporaryFolder folder;
  save_image(folder / "plain.jpg", gpu().tensor({2, 3}, {0, 1, 2, 3, 4, 5}), {.high = 5});
  const std::string plain = read_file(folder / "plain.jpg");
  for (char orientation = 1; orientation <= 8; ++orientation) {
    for (const std::string& tiff : {"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0"s,
                                    "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + "\0\0\0"s}) {
      write_file(folder / "photo.jpg", "\xFF\xD8\xFF\xE1\0\x1E"s + "Exif\0\0"s + tiff + plain.substr(2));
      CHECK(matches(load_image(gpu(), folder / "photo.jpg", {.channels = 1, .high = 5}),
                    orientation < 5 ? Shape{2, 3, 1} : Shape{3, 2, 1}, shown[orientation - 1], {0, 0.2}));
    }
  }
}

TEST_CASE("a bad image is refused with the cause", "[files][image]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "bad.png";
  const Tensor image = random_floats({20, 20, 3}, 1);
  CHECK(refuses([&] { save_image(folder / "x.tiff", image); }, {"x.tiff", "expected .png"}));
  CHECK(refuses([&] { save_image(path, random_floats({2, 4, 4, 3}, 1)); }, {"[2,4,4,3]"}));
  CHECK(refuses([&] { save_image(path, image, {.low = 1}); }, {"low is 1"}));
  save_image(path, image);
  CHECK(refuses([&] { load_image(gpu(), path, {.channels = 5}); }, {"channels is 5"}));

  const std::string bytes = read_file(path);
  write_file(path, bytes.substr(0, bytes.size() / 2));
  CHECK(refuses([&] { load_image(gpu(), path); }, {"bad.png", "damaged"}));
  write_file(path, png_claiming(16'000, 16'000));
  CHECK(refuses([&] { load_image(gpu(), path); }, {"16000 x 16000"}, ErrorCode::resource_exhausted));
  write_file(path, "<html>");
  CHECK(refuses([&] { load_image(gpu(), path); }, {"bad.png", "no PNG"}));
}

TEST_CASE("PNGs of few bits, of 16 bits, with a palette and interlaced keep their pixels", "[files][image]") {
  const ImageDecoding decode;
  const auto data = [](const std::string& rows) { return png_chunk("IDAT" + deflated(rows)); };
  CHECK(decode(png_file(3, 1, "\x02\0\0\0\0"s, data("\0\x1C"s))) == Levels{0, 85, 255});
  CHECK(decode(png_file(1, 1, "\x10\0\0\0\0"s, data("\0\x12\xFF"s)), 4) == Levels{0x12, 0x12, 0x12, 255});
  CHECK(decode(png_file(2, 2, "\x08\0\0\0\x01"s, data("\0\x01\0\x02\0\x03\x04"s))) == Levels{1, 2, 3, 4});
  const std::string palette = png_chunk("PLTE\xFF\0\0\0\xFF\0"s) + png_chunk("tRNS\x07");
  const std::string indexed = png_file(2, 1, "\x08\x03\0\0\0"s, palette + data("\0\x01\0"s));
  CHECK(decode(indexed) == Levels{0, 255, 0, 255, 255, 0, 0, 7});
  CHECK(decode(indexed, 2) == Levels{149, 255, 76, 7});
}

TEST_CASE("a PNG with any wrong bit is refused", "[files][image]") {
  const ImageDecoding decode;
  std::string data = deflated("\0abc"s);
  const std::string whole = png_file(1, 1, "\x08\x02\0\0\0"s, png_chunk("tEXta\0b"s) + png_chunk("IDAT" + data));
  CHECK(decode(whole) == Levels{'a', 'b', 'c'});
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    std::string damaged = whole;
    damaged[at] ^= 1;
    CHECK(decode.is_refused(damaged, "damaged"));
  }
  data.back() ^= 1;  // Deflate's own checksum, in a chunk of its own.
  const std::string chunks =
      png_chunk("IDAT" + data.substr(0, data.size() - 4)) + png_chunk("IDAT" + data.substr(data.size() - 4));
  CHECK(decode.is_refused(png_file(1, 1, "\x08\x02\0\0\0"s, chunks), "damaged"));
}

TEST_CASE("BMPs of every depth keep their pixels", "[files][image]") {
  const ImageDecoding decode;
  const std::string palette = "\x03\x02\x01\0\x06\x05\x04\0"s;
  CHECK(decode(bmp_file(2, 1, 1, "\x80\0\0\0"s, palette)) == Levels{4, 5, 6, 1, 2, 3});
  CHECK(decode(bmp_file(2, 1, 4, "\x01\0\0\0"s, palette)) == Levels{1, 2, 3, 4, 5, 6});
  CHECK(decode(bmp_file(1, 2, 8, "\x01\0\0\0\0\0\0\0"s, palette)) == Levels{1, 2, 3, 4, 5, 6});
  CHECK(decode(bmp_file(1, -2, 24, palette)) == Levels{1, 2, 3, 4, 5, 6});
  CHECK(decode(bmp_file(1, 1, 16, "\x01\x7C\0\0"s)) == Levels{255, 0, 8});
  CHECK(decode(bmp_file(1, 1, 16, "\xE0\x07\0\0"s, "\0\xF8\0\0\xE0\x07\0\0\x1F\0\0\0"s, 3)) == Levels{0, 255, 0});
  CHECK(decode(bmp_file(1, 1, 32, "\x03\x02\x01\x09")) == Levels{1, 2, 3, 9});
  CHECK(decode(bmp_file(2, 1, 32, palette)) == Levels{1, 2, 3, 255, 4, 5, 6, 255});
  CHECK(decode.is_refused(bmp_file(1, 1, 8, "\x02\0\0\0"s, palette), "palette"));
  CHECK(decode.is_refused(bmp_file(1, 1, 8, "\x01\0\0\x01"s, palette, 1), "compression 1", ErrorCode::unimplemented));
}

TEST_CASE("JPEGs of inks, progressive JPEGs and WebPs keep their colours", "[files][image]") {
  const ImageDecoding decode;
  const Levels inks{255, 0, 102, 51};
  const auto without_marker = [](jpeg_compress_struct& jpeg) { jpeg.write_Adobe_marker = FALSE; };
  const auto as_ycck = [](jpeg_compress_struct& jpeg) { jpeg_set_colorspace(&jpeg, JCS_YCCK); };
  CHECK(decode.starts_near(jpeg_file(inks, without_marker), {0, 204, 122, 0}));
  CHECK(decode.starts_near(jpeg_file(inks, [](jpeg_compress_struct&) {}), {51, 0, 20, 51}));
  CHECK(decode.starts_near(jpeg_file(inks, as_ycck), {51, 0, 20, 51}));
  CHECK(decode.starts_near(progressive_jpeg(), {200, 100, 50}));
  CHECK(decode(webp_file({1, 2, 3, 4, 5, 6, 7, 8}, true)) == Levels{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(decode.starts_near(webp_file({200, 100, 50, 255}, false), {200, 100, 50}));
}

TEST_CASE("an image that is cut off anywhere is refused", "[files][image]") {
  const ImageDecoding decode;
  const TemporaryFolder folder;
  std::vector<std::string> files{progressive_jpeg(), webp_file({1, 2, 3, 4}, true), webp_file({1, 2, 3, 4}, false)};
  for (const char* name : {"x.png", "x.bmp", "x.jpg"}) {
    save_image(folder / name, random_floats({3, 3, 3}, 1, 0, 1));
    files.push_back(read_file(folder / name));
  }
  for (const std::string& file : files) {
    CAPTURE(file.size());
    CHECK_FALSE(decode(file).empty());
    std::vector<std::size_t> accepted;
    for (std::size_t length = 0; length < file.size(); ++length) {
      if (!decode.is_refused(file.substr(0, length), "damaged")) accepted.push_back(length);
    }
    CAPTURE(accepted);
    CHECK(accepted.empty());
  }
}

TEST_CASE("a header that claims more pixels than its file can hold is refused before they are allocated",
          "[files][image]") {
  const ImageDecoding decode;
  std::string jpeg = progressive_jpeg();
  jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, big_endian_word(11'000 * 65'537));
  for (const std::string& file : {bmp_file(11'000, 11'000, 24, ""), png_claiming(11'000, 11'000), jpeg}) {
    CHECK(decode.is_refused(file, "for its 11000 x 11000 pixels"));
  }
}

TEST_CASE("an image folder takes every image, and tells what it leaves out", "[files][image]") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const std::string image = webp_file({9, 9, 9, 255}, true);
  for (const char* name : {"set/a/1.WEBP", "set/a/2", "set/stray.webp", "set/a/.hidden", "set/b/more/3.webp"}) {
    write_file(folder / name, image);
  }
  write_file(folder / "set/a/4.jfif", progressive_jpeg());
  write_file(folder / "set/a/5.gif", "GIF89a");
  write_file(folder / "set/a/cars.txt", "BMW, and other makes of car");
  std::vector<std::string> skipped;
  const auto note = [&](const fs::path& path, const std::string&) { skipped.push_back(path.filename().string()); };
  const ImageFolder found = image_folder(folder / "set", {.size = {1, 1}, .on_skip = note});
  CHECK(skipped == std::vector<std::string>{"5.gif", "cars.txt", "stray.webp"});
  CHECK(found.classes == std::vector<std::string>{"a", "b"});
  REQUIRE(found.dataset.size == 4);
  CHECK(matches(found.dataset.load(gpu(), std::vector{0, 1, 2, 3}).targets[0], {4}, {0, 0, 0, 1}));
}

}  // namespace fragflow::test
