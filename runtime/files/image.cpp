#include "runtime/files/image.h"

// stb encodes and resizes. It is compiled in with internal linkage, so that it cannot clash with an application's copy.
#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#endif
#define STBIR_DEFAULT_FILTER_UPSAMPLE STBIR_FILTER_TRIANGLE
#define STBIR_DEFAULT_FILTER_DOWNSAMPLE STBIR_FILTER_TRIANGLE
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "base/paths.h"
#include "base/text.h"
#include "fragflow/io.h"
#include "runtime/core/expect.h"
#include "runtime/files/codecs/codecs.h"
#include "runtime/files/exif.h"
#include "runtime/files/file.h"

namespace fragflow {
namespace {

constexpr std::int64_t kMaxImageFileBytes = std::int64_t{1} << 30;
constexpr int kMaxJpegSide = 65'535;
constexpr int kJpegQuality = 95;

enum class ImageFormat { none, png, jpeg, webp, bmp };

constexpr std::size_t kImageSignatureBytes = 18;

ImageFormat format_by_signature(std::string_view start) {
  using namespace std::string_view_literals;
  const auto holds = [&](std::size_t at, std::string_view text) {
    return at < start.size() && start.substr(at).starts_with(text);
  };
  if (holds(0, "\x89PNG")) return ImageFormat::png;
  if (holds(0, "\xFF\xD8")) return ImageFormat::jpeg;
  if (holds(0, "RIFF") && holds(8, "WEBP")) return ImageFormat::webp;
  // Text may start with "BM" too, but has no small number for a header's size.
  return holds(0, "BM") && holds(15, "\0\0\0"sv) ? ImageFormat::bmp : ImageFormat::none;
}

ImageFormat format_by_extension(const std::filesystem::path& path) {
  const std::string extension = in_lower_case(to_utf8(path.extension()));
  if (extension == ".png") return ImageFormat::png;
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".jfif") return ImageFormat::jpeg;
  if (extension == ".webp") return ImageFormat::webp;
  return extension == ".bmp" ? ImageFormat::bmp : ImageFormat::none;
}

void check_pixel_range(float low, float high) {
  if (!std::isfinite(high - low) || low == high) {
    throw invalid_argument("low is {} and high is {}, expected two different finite values", low, high);
  }
}

DecodedImage with_channels(DecodedImage image, int channels) {
  if (channels == 0 || channels == image.channels) return image;
  DecodedImage converted{image.height, image.width, channels};
  converted.values.resize(converted.size());
  const int colour_step = image.channels < 3 ? 0 : 1;
  const std::uint8_t* from = image.values.data();
  for (auto to = converted.values.begin(); to != converted.values.end(); from += image.channels) {
    const std::array colour{from[0], from[colour_step], from[colour_step + colour_step]};
    if (channels < 3) {
      *to++ = static_cast<std::uint8_t>((77 * colour[0] + 150 * colour[1] + 29 * colour[2]) / 256);  // BT.601
    } else {
      to = std::copy(colour.begin(), colour.end(), to);
    }
    if (channels % 2 == 0) *to++ = image.channels % 2 == 0 ? from[image.channels - 1] : 255;
  }
  return converted;
}

DecodedImage decode_image(std::string_view file, int channels) {
  if (channels < 0 || channels > 4) throw invalid_argument("channels is {}, expected 0 to 4", channels);
  switch (format_by_signature(file)) {
    case ImageFormat::png:
      return with_channels(decode_png(file), channels);
    case ImageFormat::jpeg:
      return turn_upright(with_channels(decode_jpeg(file, channels == 1 || channels == 2), channels), file);
    case ImageFormat::webp:
      return with_channels(decode_webp(file), channels);
    case ImageFormat::bmp:
      return with_channels(decode_bmp(file), channels);
    case ImageFormat::none:
      break;
  }
  throw invalid_argument("it is no PNG, JPEG, WebP or BMP image, or its header is damaged");
}

DecodedImage quantize_image(const Tensor& tensor, const SaveImageOptions& options) {
  expect_dtype("image", tensor, kReal);
  check_pixel_range(options.low, options.high);
  std::vector<int> dims = tensor.shape().dims();
  if (dims.size() == 4 && dims[0] == 1) dims.erase(dims.begin());
  if (dims.size() == 2) dims.push_back(1);
  if (dims.size() != 3 || dims[2] > 4 || tensor.elements() == 0) {
    throw invalid_argument("image has shape {}, expected [height,width] and 1 to 4 channels", tensor.shape());
  }
  check_image_size(dims[0], dims[1]);

  DecodedImage image{dims[0], dims[1], dims[2], {}};
  const auto append = [&](const auto& values) {
    image.values.reserve(values.size());
    for (const auto value : values) {
      const float level = (static_cast<float>(value) - options.low) / (options.high - options.low);
      image.values.push_back(level > 0 ? static_cast<std::uint8_t>(std::lround(255 * std::min(level, 1.0F))) : 0);
    }
  };
  tensor.dtype() == DType::float32 ? append(tensor.to_vector<float>()) : append(tensor.to_vector<std::int32_t>());
  return image;
}

std::string encode_image(const DecodedImage& image, const std::filesystem::path& path) {
  const ImageFormat format = format_by_extension(path);
  std::string file;
  const auto append = [](void* text, void* bytes, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  };
  const auto& [height, width, channels, values] = image;
  int written = 0;
  if (format == ImageFormat::png) {
    written = stbi_write_png_to_func(append, &file, width, height, channels, values.data(), 0);
  } else if (format == ImageFormat::bmp) {
    written = stbi_write_bmp_to_func(append, &file, width, height, channels, values.data());
  } else if (format == ImageFormat::jpeg) {
    if (std::max(height, width) > kMaxJpegSide) {
      throw resource_exhausted("it has {} x {} pixels, and a JPEG's side is at most {}", width, height, kMaxJpegSide);
    }
    written = stbi_write_jpg_to_func(append, &file, width, height, channels, values.data(), kJpegQuality);
  } else {
    throw invalid_argument("its extension is '{}', expected .png, .jpg, .jpeg or .bmp", to_utf8(path.extension()));
  }
  if (written == 0) throw resource_exhausted("there is no memory to encode it");
  return file;
}

}  // namespace

void check_image_size(std::int64_t height, std::int64_t width) {
  if (height < 1 || width < 1) throw invalid_argument("it has {} x {} pixels, expected at least one", width, height);
  if (height * width > kMaxImagePixels) {
    throw resource_exhausted("it has {} x {} pixels, and the limit is {}", width, height, kMaxImagePixels);
  }
}

void check_image_is_backed(const DecodedImage& image, std::string_view file, std::int64_t least_bytes) {
  if (std::ssize(file) >= least_bytes) return;
  refuse_damaged_image(fmt::format("it has {} bytes, expected at least {} for its {} x {} pixels", file.size(),
                                   least_bytes, image.width, image.height));
}

void refuse_damaged_image(std::string_view cause) { throw invalid_argument("the image is damaged: {}", cause); }

void refuse_absent_codec(std::string_view format, std::string_view library) {
  throw unimplemented("it is a {} image, and this build of fragflow has no {}", format, library);
}

std::uint8_t* DecodedImage::reach_row(int row) {
  const std::size_t length = static_cast<std::size_t>(width) * channels;
  values.reserve(size());
  values.resize(std::max(values.size(), length * (row + 1)));
  return &values[length * row];
}

bool is_image_file(const std::filesystem::path& path) {
  if (format_by_extension(path) != ImageFormat::none) return true;
  std::string start(kImageSignatureBytes, ' ');
  std::ifstream{path, std::ios::binary}.read(start.data(), std::ssize(start));
  return format_by_signature(start) != ImageFormat::none;
}

DecodedImage read_image(const std::filesystem::path& path, int channels) {
  return parse_file(
      path, [&](std::string_view file) { return decode_image(file, channels); }, kMaxImageFileBytes);
}

DecodedImage resize_image(DecodedImage image, int height, int width) {
  if (image.height == height && image.width == width) return image;
  DecodedImage resized{height, width, image.channels, {}};
  resized.values.resize(resized.size());
  if (stbir_resize_uint8(image.values.data(), image.width, image.height, 0, resized.values.data(), width, height, 0,
                         image.channels) == 0) {
    throw std::bad_alloc{};
  }
  return resized;
}

Tensor load_image(const Backend& backend, const FilePath& path, const LoadImageOptions& options) {
  const auto upload = [&](std::string_view file) {
    check_pixel_range(options.low, options.high);
    const DecodedImage image = decode_image(file, options.channels);
    std::vector<float> values;
    values.reserve(image.values.size());
    for (const std::uint8_t level : image.values) {
      values.push_back(static_cast<float>(options.low + (double{options.high} - options.low) * level / 255));
    }
    return backend.tensor({image.height, image.width, image.channels}, values);
  };
  return parse_file(path, upload, kMaxImageFileBytes);
}

void save_image(const FilePath& path, const Tensor& image, const SaveImageOptions& options) {
  std::string file;
  try {
    file = encode_image(quantize_image(image, options), path);
  } catch (const Error& error) {
    throw within(to_utf8(path), error);
  }
  write_file(path, file);
}

}  // namespace fragflow
