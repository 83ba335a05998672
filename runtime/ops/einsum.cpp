#include "runtime/ops/einsum.h"

#include <algorithm>
#include <map>

#include "fragflow/complex.h"
#include "fragflow/einsum.h"
#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"

namespace fragflow {

void fields(AttrReader& in, EinsumAttrs& attrs) { in.required("equation", attrs.equation); }

namespace {

/// One letter for each axis. The axes of an ellipsis are digits, which count down to '0'.
using Labels = std::string;
using LabelLengths = std::map<char, int>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

bool has_label(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// Those of `labels` that are among `others` or, with `wanted` false, are not.
Labels labels_among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return has_label(others, label) != wanted; });
  return labels;
}

/// Reads a part of the equation, in which an ellipsis stands for `ellipsis_rank` axes.
Labels parse_labels(std::string part, int ellipsis_rank) {
  const std::size_t ellipsis = part.find("...");
  if (ellipsis != std::string::npos) part.erase(ellipsis, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::all_of(part.begin(), part.end(), is_letter)) {
    throw invalid_argument("the equation holds '{}', expected letters and at most one ellipsis", part);
  }
  for (int i = 0; i < ellipsis_rank && ellipsis != std::string::npos; ++i) {
    part.insert(ellipsis, 1, static_cast<char>('0' + i));
  }
  return part;
}

std::vector<Labelled> label_operands(const std::string& inputs, const Tensors& tensors) {
  const auto parts = static_cast<std::size_t>(std::count(inputs.begin(), inputs.end(), ',') + 1);
  if (parts != tensors.size()) throw invalid_argument("there are {} operands, expected {}", tensors.size(), parts);
  std::vector<Labelled> operands;
  for (std::size_t start = 0; const Tensor& tensor : tensors) {
    const std::string part = inputs.substr(start, inputs.find(',', start) - start);
    start += part.size() + 1;
    const std::string name = fmt::format("operand {}", operands.size());
    const Labels labels = parse_labels(part, tensor.rank() - static_cast<int>(parse_labels(part, 0).size()));
    expect_rank(name, tensor.shape(), static_cast<int>(labels.size()));
    expect_dtype(name, tensor, {tensors[0].dtype()});
    operands.push_back({tensor, labels});
  }
  return operands;
}

/// Without "->", the output has the ellipsis and then the letters that occur once, in alphabetical order.
Labels label_output(const std::optional<std::string>& part, const std::vector<Labelled>& operands) {
  Labels all;
  for (const Labelled& operand : operands) all += operand.labels;
  std::sort(all.begin(), all.end());
  int ellipsis_rank = 0;
  while (has_label(all, static_cast<char>('0' + ellipsis_rank))) ++ellipsis_rank;
  Labels output = parse_labels(part.value_or("..."), ellipsis_rank);
  for (const char label : all) {
    if (!part && label > '9' && all.find(label) == all.rfind(label)) output += label;
  }
  if (ellipsis_rank > 0 && !has_label(output, '0')) throw invalid_argument("the output lacks the operands' ellipsis");
  for (const char label : output) {
    if (!has_label(all, label) || output.find(label) != output.rfind(label)) {
      throw invalid_argument("the output is '{}', expected letters of the operands, each once", *part);
    }
  }
  return output;
}

/// An axis of length 1 broadcasts against other operands.
LabelLengths label_lengths(const std::vector<Labelled>& operands) {
  LabelLengths lengths;
  for (const auto& [tensor, labels] : operands) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const int own = tensor.shape()[axis];
      int& length = lengths.try_emplace(labels[axis], own).first->second;
      const int first = tensor.shape()[static_cast<int>(labels.find(labels[axis]))];
      if (!lengths_match(own, first) || (own != 1 && length != 1 && !lengths_match(own, length))) {
        throw invalid_argument("axis {} of the operand of shape {} has length {}, expected {}", axis, tensor.shape(),
                               own, lengths_match(own, first) ? length : first);
      }
      if (length == 1 || (own != 1 && own != kUnknownLength)) length = own;
    }
  }
  return lengths;
}

Shape shape_of(const Labels& labels, const LabelLengths& lengths) {
  std::vector<int> dims;
  for (const char label : labels) dims.push_back(lengths.at(label));
  return dims;
}

/// Broadcasts `x` to `length` on two axes, with zeros where their indices differ.
Tensor diagonal_only(const Tensor& x, int first, int second, int length) {
  const Tensor positions = x.backend().arange(0, length, 1, DType::int32);
  const auto along = [&](int axis) { return reshape(positions, with_length(with_rank({}, x.rank()), axis, length)); };
  return where(along(first) == along(second), x, 0);
}

/// Drops the axes of length 1, and keeps only the diagonal of axes with the same label.
Labelled simplified(const Labelled& operand, const LabelLengths& lengths) {
  Labels labels;
  for (int axis = 0; axis < operand.tensor.rank(); ++axis) {
    if (operand.tensor.shape()[axis] != 1) labels += operand.labels[axis];
  }
  Tensor tensor = reshape(operand.tensor, shape_of(labels, lengths));
  for (int axis = tensor.rank() - 1; axis > 0; --axis) {
    const auto twin = static_cast<int>(labels.find(labels[axis]));
    if (twin == axis) continue;
    tensor = sum(diagonal_only(tensor, twin, axis, tensor.shape()[axis]), axis);
    labels.erase(axis, 1);
  }
  return {tensor, labels};
}

/// Sums over the labels that are not `needed`.
Labelled summed(const Labelled& operand, const Labels& needed) {
  std::vector<int> axes;
  for (const char label : labels_among(operand.labels, needed, false)) {
    axes.push_back(static_cast<int>(operand.labels.find(label)));
  }
  return {axes.empty() ? operand.tensor : sum(operand.tensor, axes), labels_among(operand.labels, needed)};
}

/// The operand with its axes in the order of `labels`, and then under `shape`.
Tensor arranged(const Labelled& operand, const Labels& labels, const Shape& shape) {
  std::vector<int> order;
  for (const char label : labels_among(labels, operand.labels)) {
    order.push_back(static_cast<int>(operand.labels.find(label)));
  }
  return reshape(std::is_sorted(order.begin(), order.end()) ? operand.tensor : transpose(operand.tensor, order), shape);
}

/// The product of two operands, summed over the labels that they share and that are not `needed`.
Labelled contracted(const Labelled& a, const Labelled& b, const Labels& needed, const LabelLengths& lengths) {
  const Labels shared = labels_among(a.labels, b.labels);
  const Labels batch = labels_among(shared, needed);
  const Labels inner = labels_among(shared, needed, false);
  const Labels rows = labels_among(a.labels, shared, false);
  const Labels columns = labels_among(b.labels, shared, false);
  const auto span = [&](const Labels& labels) {
    return checked_length("an axis", shape_of(labels, lengths).elements());
  };
  const auto matrices = [&](const Labelled& operand, const Labels& first, const Labels& second) {
    return arranged(operand, batch + first + second, {span(batch), span(first), span(second)});
  };
  Tensor product;
  if (inner.empty()) {
    product = matrices(a, rows, "") * matrices(b, "", columns);
  } else if (a.tensor.dtype() == DType::float32) {
    const MatMulOptions stored{a.labels == batch + inner + rows, b.labels == batch + columns + inner};
    product = matmul(stored.transpose_a ? matrices(a, inner, rows) : matrices(a, rows, inner),
                     stored.transpose_b ? matrices(b, columns, inner) : matrices(b, inner, columns), stored);
  } else {
    product = sum(expand_dims(matrices(a, rows, inner), 3) * expand_dims(matrices(b, inner, columns), 1), 2);
  }
  const Labels labels = batch + rows + columns;
  return {reshape(product, shape_of(labels, lengths)), labels};
}

/// An equation with its operands.
struct Contraction {
  std::vector<Labelled> operands;
  Labels output;
};

Contraction parse_contraction(std::string equation, const Tensors& tensors) {
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::vector<Labelled> operands = label_operands(equation.substr(0, arrow), tensors);
  const auto output = arrow == std::string::npos ? std::nullopt : std::optional{equation.substr(arrow + 2)};
  return {operands, label_output(output, operands)};
}

/// Works from left to right. A label of the output that no operand has gets length 1.
Tensor run_contraction(Contraction contraction) {
  std::vector<Labelled>& operands = contraction.operands;
  const Labels& output = contraction.output;
  LabelLengths lengths = label_lengths(operands);
  for (const char label : output) lengths.try_emplace(label, 1);
  std::map<char, std::size_t> last_use;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i] = simplified(operands[i], lengths);
    for (const char label : operands[i].labels) last_use[label] = i;
  }

  Labelled result = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    Labels needed = output;
    for (const auto& [label, use] : last_use) {
      if (use > i) needed += label;
    }
    const Labelled& next = operands[i];
    result = contracted(summed(result, needed + next.labels), summed(next, needed + result.labels), needed, lengths);
  }
  return arranged(summed(result, output), output, shape_of(output, lengths));
}

TensorType einsum_type(const Tensors& tensors, const EinsumAttrs& attrs) {
  const auto [operands, output] = parse_contraction(attrs.equation, tensors);
  // A lone operand is no product: it is summed, or only moved.
  const Width alone = output.size() < operands[0].labels.size() ? Width::full : width_of(tensors[0]);
  return {tensors[0].dtype(), shape_of(output, label_lengths(operands)), tensors.size() == 1 ? alone : Width::half};
}

Tensor einsum_kernel(const Tensors& tensors, const EinsumAttrs& attrs) {
  return run_contraction(parse_contraction(attrs.equation, tensors));
}

/// The same contraction, with the operand and the output changing places.
Tensor einsum_gradient(const Backprop& g) {
  Tensors tensors;
  for (int i = 0; i < g.count("tensors"); ++i) {
    tensors.push_back(i == g.index ? g.saved("tensors", i) : conj(g.saved("tensors", i)));
  }
  Contraction back = parse_contraction(g.attrs<EinsumAttrs>().equation, tensors);
  const Labels labels = back.operands[g.index].labels;
  const Shape& shape = tensors[g.index].shape();
  back.operands[g.index] = {g.dy, back.output};
  // The later operands are undone last first, so that a chain needs no outer product.
  std::reverse(back.operands.begin() + g.index + 1, back.operands.end());

  // An axis that was broadcast, or that repeats a label, gets a label that no operand has.
  const auto first_of = [&](int axis) { return static_cast<int>(labels.find(labels[axis])); };
  back.output = labels;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1 || first_of(axis) != axis) back.output[axis] = '_';
  }
  Tensor dx = run_contraction(back);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (first_of(axis) != axis) dx = diagonal_only(dx, first_of(axis), axis, shape[axis]);
  }
  return dx.shape() == shape ? dx : broadcast_to(dx, shape);
}

}  // namespace

constexpr OpDef kEinsum{.name = "Einsum",
                        .inputs = {"tensors..."},
                        .dtypes = kNumeric | kComplex,
                        .infer = infer<einsum_type>,
                        .run = kernel<einsum_kernel>,
                        .gradients = {{"tensors", {"tensors"}, einsum_gradient}},
                        .width = WidthRule::narrows};

Tensor einsum(std::string_view equation, const Tensors& operands) {
  return apply_op(kEinsum, operands, EinsumAttrs{std::string{equation}});
}

std::vector<std::string> einsum_letters(const std::string& equation, const Tensors& operands) {
  const Contraction contraction = parse_contraction(equation, operands);
  std::vector<std::string> parts;
  for (const Labelled& operand : contraction.operands) parts.push_back(operand.labels);
  parts.push_back(contraction.output);
  Labels seen;
  for (std::string& part : parts) {
    seen += labels_among(part, seen, false);
    if (seen.size() > 26) throw unimplemented("the equation has {} labels, expected 26 at most", seen.size());
    for (char& label : part) label = static_cast<char>('a' + seen.find(label));
  }
  return parts;
}

void register_einsum(Registry& registry) { registry.add({&kEinsum}); }

}  // namespace fragflow
