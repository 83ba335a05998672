#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "fragflow/backend.h"

namespace samples {

/// A sheet of pictures and captions, drawn on the host. Whatever passes its edge is cut off.
class Canvas {
 public:
  using Color = std::array<float, 3>;
  static constexpr Color kWhite = {0.95F, 0.95F, 0.95F};
  static constexpr Color kGreen = {0.45F, 0.9F, 0.5F};
  static constexpr Color kRed = {1, 0.4F, 0.35F};
  /// The height of a line of text.
  static constexpr int kLine = 24;

  Canvas(int width, int height);
  /// One that starts as a picture: float32 `[height, width, 3]`.
  explicit Canvas(const fragflow::Tensor& picture);

  static int text_width(const std::string& text);

  /// Draws rows of `width` grey levels from 0 to 1, each as a square of `scale` pixels.
  void draw_picture(int x, int y, std::span<const float> levels, int width, int scale);
  void draw_text(int x, int y, std::string text, const Color& color = kWhite);
  void fill(int left, int top, int right, int bottom, const Color& color);
  /// float32 `[height, width, 3]`.
  fragflow::Tensor tensor(const fragflow::Backend& backend) const;
  /// Writes an image file, and says so on standard output.
  void save(const fragflow::Backend& backend, const std::filesystem::path& path) const;

 private:
  int width_;
  int height_;
  std::vector<float> values_;
};

}  // namespace samples
