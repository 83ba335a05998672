#include "samples/common/fashion_mnist.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>

namespace samples {
namespace {

constexpr std::size_t kImagePixels = FashionMnist::kSide * FashionMnist::kSide;

/// The values of a gzipped IDX file of bytes: what follows its type, its rank and one length for each axis.
std::vector<std::uint8_t> read_idx(const std::string& path, std::uint8_t rank) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.c_str(), "rb"), gzclose};
  if (!file) {
    throw std::runtime_error{
        fmt::format("cannot open {}: install dataset-fashion-mnist, or set FASHION_MNIST_DIR", path)};
  }
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> chunk(1 << 20);
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  const std::array<std::uint8_t, 4> magic = {0, 0, 8, rank};
  const int header = 4 + 4 * rank;
  if (status != Z_OK || std::ssize(bytes) <= header || !std::equal(magic.begin(), magic.end(), bytes.begin())) {
    throw std::runtime_error{fmt::format("{} is damaged, or no IDX file of rank {}", path, rank)};
  }
  bytes.erase(bytes.begin(), bytes.begin() + header);
  return bytes;
}

}  // namespace

FashionMnist::FashionMnist(std::string_view part) {
  const char* folder = std::getenv("FASHION_MNIST_DIR");
  const std::string stem = fmt::format("{}/{}", folder != nullptr ? folder : "/usr/share/datasets/fashion-mnist", part);
  pixels_ = read_idx(stem + "-images-idx3-ubyte.gz", 3);
  labels_ = read_idx(stem + "-labels-idx1-ubyte.gz", 1);
  if (pixels_.size() != labels_.size() * kImagePixels || std::ranges::max(labels_) >= kClasses.size()) {
    throw std::runtime_error{fmt::format("{}-*: expected a label below 10 for each image of 28 x 28", stem)};
  }
}

std::vector<float> FashionMnist::image(int index) const {
  const std::uint8_t* first = &pixels_.at(index * kImagePixels);
  std::vector<float> values(kImagePixels);
  std::transform(first, first + kImagePixels, values.begin(), [](float level) { return level / 255; });
  return values;
}

fragflow::Tensor FashionMnist::images(const fragflow::Backend& backend, std::span<const int> indices) const {
  std::vector<float> values;
  for (const int index : indices) {
    const std::vector<float> pixels = image(index);
    values.insert(values.end(), pixels.begin(), pixels.end());
  }
  return backend.tensor({static_cast<int>(indices.size()), kSide, kSide, 1}, values);
}

fragflow::Tensor FashionMnist::labels(const fragflow::Backend& backend, std::span<const int> indices) const {
  std::vector<std::int32_t> values;
  for (const int index : indices) values.push_back(label(index));
  return backend.tensor({static_cast<int>(indices.size())}, values);
}

std::vector<int> consecutive(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::vector<int> ShuffledBatches::at(std::int64_t step) {
  std::vector<int> batch;
  for (std::int64_t position = step * batch_size_; std::ssize(batch) < batch_size_; ++position) {
    if (position / size_ != pass_) {
      pass_ = position / size_;
      order_ = consecutive(0, size_);
      std::shuffle(order_.begin(), order_.end(), std::mt19937_64(pass_));
    }
    batch.push_back(order_[position % size_]);
  }
  return batch;
}

}  // namespace samples
