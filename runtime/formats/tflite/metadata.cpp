#include "runtime/formats/tflite/metadata.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "runtime/formats/tflite/schema.h"

namespace fragflow::tflite {
namespace {

void read_normalization(const Table& about, InputValues& input) {
  constexpr int kNormalization = 1;
  for (const Table& unit : about.tables(4)) {
    if (unit.scalar<std::uint8_t>(0) != kNormalization) continue;
    input.means = unit.table(1).list<float>(0);
    input.deviations = unit.table(1).list<float>(1);
    const auto is_finite = [](float value) { return std::isfinite(value); };
    const auto can_divide = [](float value) { return std::isnormal(value); };
    if (input.means.empty() || input.deviations.empty() || !std::ranges::all_of(input.means, is_finite) ||
        !std::ranges::all_of(input.deviations, can_divide)) {
      throw invalid_argument("an input has no usable normalisation, expected finite means and deviations other than 0");
    }
    const std::size_t means = input.means.size();
    const std::size_t deviations = input.deviations.size();
    if (means != deviations && means > 1 && deviations > 1) {
      throw invalid_argument("an input has {} means and {} deviations, expected equally many, or one", means,
                             deviations);
    }
  }
}

std::string label_file(const Table& about) {
  constexpr int kLabelsOfAxis = 2;
  constexpr int kLabelsOfValues = 3;
  for (const Table& file : about.tables(6)) {
    const int kind = file.scalar<std::uint8_t>(2);
    if (kind == kLabelsOfAxis || kind == kLabelsOfValues) return std::string{file.bytes(0)};
  }
  return {};
}

/// The metadata is a flatbuffer of its own, whose lists of tensors are in the order of the subgraph's.
void add_descriptions(std::string_view bytes, TfliteMetadata& metadata) {
  const std::vector<Table> subgraphs = Table::root(bytes, "M001").tables(3);
  if (subgraphs.empty()) return;
  const std::vector<Table> inputs = subgraphs[0].tables(2);
  const std::vector<Table> outputs = subgraphs[0].tables(3);
  for (std::size_t i = 0; i < std::min(inputs.size(), metadata.inputs.size()); ++i) {
    read_normalization(inputs[i], metadata.inputs[i]);
  }
  for (std::size_t i = 0; i < std::min(outputs.size(), metadata.label_files.size()); ++i) {
    metadata.label_files[i] = label_file(outputs[i]);
  }
}

}  // namespace
}  // namespace fragflow::tflite

namespace fragflow {

TfliteMetadata read_tflite_metadata(std::string_view bytes) {
  const tflite::File file{bytes};
  TfliteMetadata metadata{.label_files = std::vector<std::string>(file.subgraphs[0].outputs.size())};
  for (const tflite::TensorInfo* tensor : file.subgraphs[0].inputs) {
    InputValues& input = metadata.inputs.emplace_back();
    if (tensor->type->dtype != DType::int32 || tensor->type->bits > 16) continue;
    input.least = static_cast<int>(tensor->type->least());
    input.most = static_cast<int>(tensor->type->most());
    if (!tensor->quantization || tensor->quantization->scales.size() > 1) continue;
    input.scale = tensor->quantization->scales[0];
    input.zero_point = static_cast<int>(tensor->quantization->zero_points[0]);
  }
  try {
    if (!file.metadata.empty()) tflite::add_descriptions(file.metadata, metadata);
  } catch (const Error& error) {
    throw within("the metadata", error);
  }
  return metadata;
}

}  // namespace fragflow
