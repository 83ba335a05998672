#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>

#include "base/errors.h"
#include "base/paths.h"
#include "base/shapes.h"
#include "fragflow/fit.h"
#include "runtime/files/image.h"
#include "runtime/files/image_listing.h"
#include "runtime/training/shuffle.h"

namespace fragflow {
namespace {

void check_example_indices(std::span<const int> indices, std::int64_t size) {
  for (const int index : indices) {
    if (index < 0 || index >= size) throw invalid_argument("the index is {}, but there are {} examples", index, size);
  }
}

Tensor upload_examples(const Backend& backend, const HostArray& array, std::span<const int> indices) {
  Shape shape = array.shape;
  shape[0] = static_cast<int>(indices.size());
  check_shape("a batch", shape);
  const std::int64_t width = span_of(shape, 1, shape.rank());
  return std::visit(
      [&]<typename T>(const std::vector<T>& values) {
        std::vector<std::conditional_t<std::is_same_v<T, std::int32_t>, T, float>> rows;
        rows.reserve(shape.elements());
        for (const int index : indices) {
          rows.insert(rows.end(), values.begin() + index * width, values.begin() + (index + 1) * width);
        }
        return backend.tensor(shape, rows);
      },
      array.values);
}

void report_skipped(const std::vector<SkippedEntry>& skipped, const ImageFolderOptions& options) {
  if (options.on_skip) {
    for (const auto& [path, reason] : skipped) options.on_skip(path, reason);
    return;
  }
  constexpr std::size_t kShown = 5;
  for (std::size_t i = 0; i < std::min(kShown, skipped.size()); ++i) {
    std::cerr << fmt::format("fragflow: image_folder skips {}: {}\n", to_utf8(skipped[i].path), skipped[i].reason);
  }
  if (skipped.size() > kShown) std::cerr << fmt::format("fragflow: and {} more\n", skipped.size() - kShown);
}

Batch load_labelled_images(const std::vector<LabelledImage>& images, const ImageFolderOptions& options,
                           const Backend& backend, std::span<const int> indices) {
  check_example_indices(indices, std::ssize(images));
  const Shape shape{static_cast<int>(indices.size()), options.size[0], options.size[1], options.channels};
  check_shape("a batch", shape);
  std::vector<float> pixels;
  pixels.reserve(shape.elements());
  std::vector<std::int32_t> labels;
  const float step = (options.high - options.low) / 255;
  for (const int index : indices) {
    const DecodedImage image = resize_image(read_image(images[index].path, options.channels), shape[1], shape[2]);
    for (const std::uint8_t value : image.values) pixels.push_back(options.low + step * value);
    labels.push_back(images[index].label);
  }
  return {{backend.tensor(shape, pixels)}, {backend.tensor({shape[0]}, labels)}};
}

Dataset dataset_subset(const Dataset& dataset, std::vector<int> members) {
  std::sort(members.begin(), members.end());
  const int size = static_cast<int>(members.size());
  return {size,
          [load = dataset.load, members = std::move(members)](const Backend& backend, std::span<const int> indices) {
            check_example_indices(indices, std::ssize(members));
            std::vector<int> chosen;
            for (const int index : indices) chosen.push_back(members[index]);
            return load(backend, chosen);
          }};
}

}  // namespace

Dataset array_dataset(std::vector<HostArray> inputs, std::vector<HostArray> targets) {
  if (inputs.empty()) throw invalid_argument("array_dataset: there are no inputs");
  const std::size_t input_count = inputs.size();
  const auto arrays = std::make_shared<std::vector<HostArray>>(std::move(inputs));
  std::move(targets.begin(), targets.end(), std::back_inserter(*arrays));
  const Shape& first = arrays->front().shape;
  for (const HostArray& array : *arrays) {
    const Shape& shape = array.shape;
    const std::int64_t count = std::visit([](const auto& values) { return std::ssize(values); }, array.values);
    if (shape.rank() == 0 || *std::min_element(shape.begin(), shape.end()) < 0 || shape.elements() != count) {
      throw invalid_argument("array_dataset: an array of shape {} has {} values, expected examples of that shape",
                             shape, count);
    }
    if (shape[0] != first[0])
      throw invalid_argument("array_dataset: the arrays {} and {} differ in their number of examples", first, shape);
  }
  return {first[0], [arrays, input_count](const Backend& backend, std::span<const int> indices) {
            check_example_indices(indices, arrays->front().shape[0]);
            Batch batch;
            for (const HostArray& array : *arrays) {
              (batch.inputs.size() < input_count ? batch.inputs : batch.targets)
                  .push_back(upload_examples(backend, array, indices));
            }
            return batch;
          }};
}

Dataset with_sample_weights(const Dataset& dataset, HostArray weights) {
  if (weights.shape.rank() == 0 || weights.shape[0] != dataset.size) {
    throw invalid_argument("with_sample_weights: weights has shape {}, expected a first axis of {} examples",
                           weights.shape, dataset.size);
  }
  return {dataset.size, [load = dataset.load, factors = array_dataset({std::move(weights)}, {}).load](
                            const Backend& backend, std::span<const int> indices) {
            Batch batch = load(backend, indices);
            batch.weights = factors(backend, indices).inputs[0];
            return batch;
          }};
}

ImageFolder image_folder(const FilePath& folder, const ImageFolderOptions& options) {
  const auto [height, width] = std::array{options.size[0], options.size[1]};
  if (height < 1 || width < 1 || std::int64_t{height} * width > kMaxImagePixels || options.channels < 1 ||
      options.channels > 4) {
    throw invalid_argument(
        "image_folder: images of {} x {} x {} are asked for, expected 1 to {} pixels of 1 to 4 channels", height, width,
        options.channels, kMaxImagePixels);
  }
  ImageListing listing = list_images(folder);
  report_skipped(listing.skipped, options);
  const auto images = std::make_shared<std::vector<LabelledImage>>(std::move(listing.images));
  const auto load = [images, options](const Backend& backend, std::span<const int> indices) {
    return load_labelled_images(*images, options, backend, indices);
  };
  return {{static_cast<int>(images->size()), load}, std::move(listing.classes)};
}

DatasetSplit split_dataset(const Dataset& dataset, double validation_fraction, std::uint64_t seed) {
  const double count = std::round(validation_fraction * dataset.size);
  if (!(count >= 1 && count < dataset.size) || !dataset.load) {
    throw invalid_argument("split_dataset: a fraction of {} of {} examples leaves one side empty", validation_fraction,
                           dataset.size);
  }
  const std::vector<int> order = example_order(dataset.size, seed);
  const auto middle = order.begin() + static_cast<int>(count);
  return {dataset_subset(dataset, {middle, order.end()}), dataset_subset(dataset, {order.begin(), middle})};
}

}  // namespace fragflow
