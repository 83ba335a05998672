#include "runtime/files/image.h"

// stb is compiled in with internal linkage, so that it cannot clash with an application's own copy.
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#endif
#define STBIR_DEFAULT_FILTER_UPSAMPLE STBIR_FILTER_TRIANGLE
#define STBIR_DEFAULT_FILTER_DOWNSAMPLE STBIR_FILTER_TRIANGLE
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_WRITE_NO_STDIO
#define STBI_FAILURE_USERMSG
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <memory>

#include "fragflow/io.h"
#include "runtime/files/exif.h"
#include "runtime/files/file.h"
#include "runtime/ops/expect.h"

namespace fragflow {
namespace {

constexpr std::int64_t kMaxImageFileBytes = std::int64_t{1} << 30;
constexpr int kMaxJpegSide = 65'535;
constexpr int kJpegQuality = 95;

void check_image_size(int height, int width) {
  if (std::int64_t{height} * width > kMaxImagePixels) {
    throw resource_exhausted("it has {} x {} pixels, and the limit is {}", width, height, kMaxImagePixels);
  }
}

void check_pixel_range(float low, float high) {
  if (!std::isfinite(high - low) || low == high) {
    throw invalid_argument("low is {} and high is {}, expected two different finite values", low, high);
  }
}

DecodedImage decode_image(std::string_view file, int channels) {
  if (channels < 0 || channels > 4) throw invalid_argument("channels is {}, expected 0 to 4", channels);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = static_cast<int>(file.size());
  DecodedImage image;
  if (stbi_info_from_memory(bytes, size, &image.width, &image.height, &image.channels) == 0) {
    throw invalid_argument("it is no PNG, JPEG or BMP image, or its header is damaged");
  }
  check_image_size(std::abs(image.height), image.width);  // A top-down BMP has a negative height.
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels{
      stbi_load_from_memory(bytes, size, &image.width, &image.height, &image.channels, channels), stbi_image_free};
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    throw invalid_argument("the image is damaged: {}", reason != nullptr ? reason : "it cannot be decoded");
  }
  if (channels != 0) image.channels = channels;
  image.values.assign(pixels.get(), pixels.get() + std::int64_t{image.height} * image.width * image.channels);
  return turn_upright(std::move(image), file);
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

std::string encode_image(const DecodedImage& image, std::string extension) {
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string file;
  const auto append = [](void* text, void* bytes, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  };
  const auto& [height, width, channels, values] = image;
  int written = 0;
  if (extension == ".png") {
    written = stbi_write_png_to_func(append, &file, width, height, channels, values.data(), 0);
  } else if (extension == ".bmp") {
    written = stbi_write_bmp_to_func(append, &file, width, height, channels, values.data());
  } else if (extension == ".jpg" || extension == ".jpeg") {
    if (std::max(height, width) > kMaxJpegSide) {
      throw resource_exhausted("it has {} x {} pixels, and a JPEG's side is at most {}", width, height, kMaxJpegSide);
    }
    written = stbi_write_jpg_to_func(append, &file, width, height, channels, values.data(), kJpegQuality);
  } else {
    throw invalid_argument("its extension is '{}', expected .png, .jpg, .jpeg or .bmp", extension);
  }
  if (written == 0) throw resource_exhausted("there is no memory to encode it");
  return file;
}

}  // namespace

DecodedImage read_image(const std::filesystem::path& path, int channels) {
  return parse_file(
      path, [&](std::string_view file) { return decode_image(file, channels); }, kMaxImageFileBytes);
}

DecodedImage resize_image(DecodedImage image, int height, int width) {
  if (image.height == height && image.width == width) return image;
  DecodedImage resized{height, width, image.channels, {}};
  resized.values.resize(static_cast<std::size_t>(height) * width * image.channels);
  if (stbir_resize_uint8(image.values.data(), image.width, image.height, 0, resized.values.data(), width, height, 0,
                         image.channels) == 0) {
    throw std::bad_alloc{};
  }
  return resized;
}

Tensor load_image(const Backend& backend, const std::filesystem::path& path, const LoadImageOptions& options) {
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

void save_image(const std::filesystem::path& path, const Tensor& image, const SaveImageOptions& options) {
  std::string file;
  try {
    file = encode_image(quantize_image(image, options), path.extension().string());
  } catch (const Error& error) {
    throw within(path.string(), error);
  }
  write_file(path, file);
}

}  // namespace fragflow
