#include "samples/common/canvas.h"

#include <fmt/core.h>
#include <stb/stb_easy_font.h>

#include <algorithm>

#include "fragflow/io.h"

namespace samples {
namespace {

/// The font has only ASCII.
std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

}  // namespace

Canvas::Canvas(int width, int height) : width_{width}, height_{height}, values_(std::size_t{3} * width * height) {
  fill(0, 0, width, height, {0.13F, 0.14F, 0.17F});
}

Canvas::Canvas(const fragflow::Tensor& picture)
    : width_{picture.shape()[1]}, height_{picture.shape()[0]}, values_{picture.to_vector()} {}

int Canvas::text_width(const std::string& text) { return stb_easy_font_width(printable(text).data()) * kLine / 12; }

void Canvas::draw_picture(int x, int y, std::span<const float> levels, int width, int scale) {
  for (int i = 0; i < std::ssize(levels); ++i) {
    const int left = x + i % width * scale;
    const int top = y + i / width * scale;
    fill(left, top, left + scale, top + scale, {levels[i], levels[i], levels[i]});
  }
}

void Canvas::draw_text(int x, int y, std::string text, const Color& color) {
  // The font gives each letter as a few rectangles, corner by corner from the top left.
  struct Corner {
    float x, y, z, color;
  };
  constexpr std::size_t kRectanglesPerLetter = 16;
  const auto scaled = [](float at) { return static_cast<int>(at) * kLine / 12; };
  text = printable(std::move(text));
  std::vector<std::array<Corner, 4>> rectangles(kRectanglesPerLetter * text.size());
  rectangles.resize(stb_easy_font_print(0, 0, text.data(), nullptr, rectangles.data(),
                                        static_cast<int>(std::span{rectangles}.size_bytes())));
  for (const auto& corners : rectangles) {
    fill(x + scaled(corners[0].x), y + scaled(corners[0].y), x + scaled(corners[2].x), y + scaled(corners[2].y), color);
  }
}

fragflow::Tensor Canvas::tensor(const fragflow::Backend& backend) const {
  return backend.tensor({height_, width_, 3}, values_);
}

void Canvas::save(const fragflow::Backend& backend, const std::filesystem::path& path) const {
  fragflow::save_image(path, tensor(backend));
  fmt::print("Wrote {}\n", path.string());
}

void Canvas::fill(int left, int top, int right, int bottom, const Color& color) {
  for (int y = std::max(top, 0); y < std::min(bottom, height_); ++y) {
    for (int x = std::max(left, 0); x < std::min(right, width_); ++x) {
      std::copy(color.begin(), color.end(), values_.begin() + std::ptrdiff_t{3} * (y * width_ + x));
    }
  }
}

}  // namespace samples
