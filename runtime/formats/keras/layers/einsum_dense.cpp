#include <algorithm>
#include <string>
#include <vector>

#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "runtime/core/expect.h"
#include "runtime/formats/keras/layers/activations.h"
#include "runtime/formats/keras/layers/lora.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

/// The letters of "input,kernel->output". The input and the output may both start or both end in an ellipsis.
struct DenseEquation {
  DenseEquation(const std::string& text, const Shape& x) {
    const std::size_t comma = text.find(',');
    const std::size_t arrow = text.find("->");
    if (comma < arrow && arrow != text.npos) {
      input = text.substr(0, comma);
      kernel = text.substr(comma + 1, arrow - comma - 1);
      output = text.substr(arrow + 2);
    }
    const bool leads = input.starts_with("...") && output.starts_with("...");
    const bool trails = !leads && input.ends_with("...") && output.ends_with("...");
    for (std::string* part : {&input, &output}) {
      if (leads || trails) part->erase(leads ? 0 : part->size() - 3, 3);
    }
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    if (input.empty() || kernel.empty() || output.empty() || !std::ranges::all_of(input + kernel + output, is_letter)) {
      throw invalid_argument("equation is {:.80}, expected a form such as ab,bc->ac or ...b,bc->...c", text);
    }
    const int letters = static_cast<int>(input.size());
    if (x.rank() < letters || !(leads || trails)) expect_rank("the input", x, letters);
    (leads ? axes_before : axes_after) = x.rank() - letters;
  }

  std::string input;
  std::string kernel;
  std::string output;
  /// Those that the ellipsis stands for.
  int axes_before = 0;
  int axes_after = 0;
};

Flows lower_einsum_dense(const LayerContext& l) {
  const Tensor& x = l.input();
  const std::string text = l.settings.text("equation");
  const DenseEquation equation{text, x.shape()};
  std::vector<int> declared = l.settings.integers("output_shape", -1);
  if (equation.axes_before == 0) declared.insert(declared.begin(), kUnknownLength);
  if (declared.size() != equation.output.size()) {
    throw invalid_argument("the output has {} axes by output_shape, expected {} as in {:.80}", declared.size(),
                           equation.output.size(), text);
  }
  const auto length_of = [&](char letter) {
    const std::size_t in = equation.input.find(letter);
    const std::size_t out = equation.output.find(letter);
    if (out != text.npos && declared[out] != kUnknownLength) return declared[out];
    if (in == text.npos) throw invalid_argument("output_shape gives no length for {} in {:.80}", letter, text);
    return known_length(x.shape(), equation.axes_before + static_cast<int>(in));
  };

  std::vector<int> kernel;
  for (const char letter : equation.kernel) kernel.push_back(length_of(letter));
  Tensor y = einsum(text, {x, adaptable_weight(l, {"kernel", kernel, "glorot_uniform"})});
  common_shape(axes_of(y.shape(), equation.axes_before, y.rank() - equation.axes_after), declared);
  if (l.settings.has("bias_axes")) {
    const std::string biased = l.settings.text("bias_axes");
    if (biased.empty() || biased.find_first_not_of(equation.output) != text.npos) {
      throw invalid_argument("bias_axes is {:.80}, expected letters of {}", biased, equation.output);
    }
    std::vector<int> bias;
    for (const char letter : equation.output.substr(equation.output.find_first_of(biased))) {
      bias.push_back(biased.find(letter) != text.npos ? length_of(letter) : 1);
    }
    bias.insert(bias.end(), equation.axes_after, 1);
    y = y + l.weight({"bias", bias});
  }
  return read_activation(l.settings)(y);
}

}  // namespace

void add_einsum_dense_layer(LayerTable& table) { table["EinsumDense"] = {lower_einsum_dense}; }

}  // namespace fragflow
