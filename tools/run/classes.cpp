#include "tools/run/classes.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <utility>

#include "base/errors.h"
#include "base/paths.h"
#include "fragflow/indexing.h"
#include "fragflow/io.h"
#include "fragflow/shaping.h"
#include "runtime/backend/host_tensor.h"

namespace fragflow::tools {
namespace {

using Labels = std::vector<std::string>;

bool is_one_vector(const Tensor& output) {
  const bool is_real = output.dtype() == DType::float32 || output.dtype() == DType::int32;
  return is_real && output.elements() == (output.rank() == 0 ? 1 : output.shape()[-1]);
}

/// A label for each score, or none if they do not fit. The model or the list may have a background class in front
/// that the other lacks.
Labels labels_of_scores(const Tensor& output, Labels labels) {
  if (!is_one_vector(output) || output.elements() < 2 || labels.empty()) return {};
  if (std::ssize(labels) + 1 == output.elements()) labels.insert(labels.begin(), "background");
  if (std::ssize(labels) - 1 == output.elements()) labels.erase(labels.begin());
  return std::ssize(labels) == output.elements() ? labels : Labels{};
}

/// The output's values, if all are numbers of these labels. One float alone is a detector's count.
std::vector<int> class_numbers(const Tensor& output, const Labels& labels) {
  if (!is_one_vector(output) || labels.empty() || (output.dtype() == DType::float32 && output.elements() < 2))
    return {};
  const HostTensor values = HostTensor::read(output);
  std::vector<int> numbers;
  for (std::int64_t i = 0; i < output.elements(); ++i) {
    const double value = values.at(i);
    if (value != std::floor(value) || value < 0 || value >= static_cast<double>(labels.size())) return {};
    numbers.push_back(static_cast<int>(value));
  }
  return numbers;
}

/// A label comes from a file, so its control characters stay off the terminal.
std::string class_title(int number, const Labels& labels) {
  if (labels.empty() || labels[number].empty()) return fmt::format("class {}", number);
  std::string label = labels[number];
  std::ranges::replace_if(
      label, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return fmt::format("class {} ({})", number, label);
}

}  // namespace

ClassPrinter::ClassPrinter(Model model, const NamedTensors& outputs, const std::filesystem::path& file)
    : model_{std::move(model)} {
  if (file.empty()) return;
  given_ = load_labels(file);
  std::vector<std::string> shapes;
  bool names_numbers = false;
  for (const auto& [name, output] : outputs) {
    names_scores_ = names_scores_ || !labels_of_scores(output, given_).empty();
    names_numbers = names_numbers || !class_numbers(output, given_).empty();
    shapes.push_back(fmt::format("{} {}", name, output.shape()));
  }
  if (!names_scores_ && !names_numbers) {
    throw invalid_argument("{}: its {} labels fit no output: {}", to_utf8(file), given_.size(),
                           fmt::join(shapes, ", "));
  }
}

void ClassPrinter::print(const std::string& name, const Tensor& output, int count, std::ostream& out) const {
  const Labels known = given_.empty() ? model_.labels(name) : given_;
  const Labels labels = labels_of_scores(output, known);
  if (const auto numbers = labels.empty() && !names_scores_ ? class_numbers(output, known) : std::vector<int>{};
      !numbers.empty()) {
    for (int i = 0; i < std::min<std::int64_t>(count, std::ssize(numbers)); ++i) {
      out << fmt::format("  at {}: {}\n", i, class_title(numbers[i], known));
    }
    return;
  }
  // Integers are scores only where they may be quantised.
  const bool has_scores = output.dtype() == DType::float32 || !labels.empty() || model_.format() == ModelFormat::tflite;
  if (!is_one_vector(output) || output.elements() < 2 || !has_scores) return;
  const TopKResult top = top_k(reshape(output, {-1}), std::min(count, output.shape()[-1]));
  const HostTensor scores = HostTensor::read(top.values);
  const std::vector<std::int32_t> classes = top.indices.to_vector<std::int32_t>();
  for (std::size_t i = 0; i < classes.size(); ++i) {
    out << fmt::format("  {}: {:.6g}\n", class_title(classes[i], labels), scores.at(i));
  }
}

}  // namespace fragflow::tools
