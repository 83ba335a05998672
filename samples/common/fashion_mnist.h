#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "fragflow/backend.h"

namespace samples {

/// Fashion-MNIST, by Zalando Research (MIT licence): grey pictures of garments in ten classes.
/// It is read from $FASHION_MNIST_DIR, or from where Debian's dataset-fashion-mnist puts it.
class FashionMnist {
 public:
  static constexpr int kSide = 28;
  static constexpr std::array<std::string_view, 10> kClasses = {"T-shirt", "Trouser", "Pullover", "Dress", "Coat",
                                                                "Sandal",  "Shirt",   "Sneaker",  "Bag",   "Boot"};

  /// The 60,000 training images.
  static FashionMnist training() { return FashionMnist{"train"}; }
  /// The 10,000 test images.
  static FashionMnist test() { return FashionMnist{"t10k"}; }

  int size() const { return static_cast<int>(labels_.size()); }
  int label(int index) const { return labels_.at(index); }
  /// An image's pixels, row by row, from 0 for the background to 1.
  std::vector<float> image(int index) const;

  /// float32 `[n, 28, 28, 1]`.
  fragflow::Tensor images(const fragflow::Backend& backend, std::span<const int> indices) const;
  /// int32 `[n]`.
  fragflow::Tensor labels(const fragflow::Backend& backend, std::span<const int> indices) const;

 private:
  explicit FashionMnist(std::string_view part);

  std::vector<std::uint8_t> pixels_;
  std::vector<std::uint8_t> labels_;
};

/// The numbers from `first` on.
std::vector<int> consecutive(int first, int count);

/// Deals out the indices of a data set, in a new order for each pass. A batch depends only on its step, so that a
/// resumed run sees what an unbroken one would.
class ShuffledBatches {
 public:
  ShuffledBatches(int size, int batch_size) : size_{size}, batch_size_{batch_size} {}

  std::vector<int> at(std::int64_t step);

 private:
  int size_;
  int batch_size_;
  std::int64_t pass_ = -1;
  std::vector<int> order_;
};

}  // namespace samples
