#include <algorithm>

#include "fragflow/elementwise.h"
#include "fragflow/matmul.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/keras/layers/table.h"
#include "runtime/graph/lengths.h"
#include "runtime/nn/normalization.h"

// Layers with several inputs.

namespace fragflow {
namespace {

using MergingOp = Tensor (*)(const Operand&, const Operand&);

void expect_merged_inputs(const LayerContext& l, bool exactly_two) {
  if (exactly_two ? l.inputs.size() != 2 : l.inputs.empty()) {
    throw invalid_argument("there are {} inputs, expected {}", l.inputs.size(), exactly_two ? "2" : "some");
  }
}

/// In Keras 2 a step counts if it does in every input. In Keras 3 it counts if it does in any.
Tensor merge_masks(const LayerContext& l) {
  const bool needs_any = follows_keras3(l);
  Tensor merged;
  for (const Flow& x : l.inputs) {
    if (!x.mask.defined() && needs_any) return {};
    if (!x.mask.defined()) continue;
    merged = merged.defined() ? (needs_any ? logical_or : logical_and)(merged, x.mask) : x.mask;
  }
  return merged;
}

/// `counted` in the steps that count, and `other` elsewhere.
Tensor where_counted(const Tensor& mask, const Tensor& counted, const Operand& other) {
  return mask.defined() ? where(expand_dims(mask, -1), counted, other) : counted;
}

/// Keras 3 leaves out of a maximum or a minimum what is masked.
Tensor choose_among_counted(MergingOp op, const Flow& merged, const Flow& next) {
  const Tensor x = where_counted(next.mask, next.values, merged.values);
  return op(where_counted(merged.mask, merged.values, x), x);
}

Flow combine_inputs(MergingOp op, bool exactly_two, const LayerContext& l) {
  expect_merged_inputs(l, exactly_two);
  int rank = 0;
  for (const Flow& x : l.inputs) rank = std::max(rank, x.values.rank());
  const bool is_keras3 = follows_keras3(l);
  Flow y;
  for (Flow x : l.inputs) {
    // A masked factor is 1 in Keras 3.
    if (is_keras3 && op == multiply) x.values = where_counted(x.mask, x.values, 1);
    // Keras broadcasts an input of lower rank by adding axes after its batch's.
    while (x.values.rank() > 0 && x.values.rank() < rank) {
      x.values = expand_dims(x.values, 1);
      x.mask = {};
    }
    if (!y.values.defined()) {
      y = x;
    } else if (is_keras3 && (op == maximum || op == minimum)) {
      y = {choose_among_counted(op, y, x),
           y.mask.defined() && x.mask.defined() ? logical_or(y.mask, x.mask) : Tensor{}};
    } else {
      y.values = op(y.values, x.values);
    }
  }
  const Tensor mask = merge_masks(l);
  return {is_keras3 && op == multiply ? where_counted(mask, y.values, 0) : y.values, mask};
}

Flows lower_average(const LayerContext& l) {
  const Flow total = combine_inputs(add, false, l);
  return Flow{total.values * (1.0 / static_cast<double>(l.inputs.size())), total.mask};
}

Flows lower_concatenate(const LayerContext& l) {
  expect_merged_inputs(l, false);
  const int rank = l.inputs[0].values.rank();
  const int axis = l.settings.axis("axis", rank);
  Tensors parts;
  for (const Flow& x : l.inputs) parts.push_back(x.values);
  const Tensor y = concat(parts, axis);
  if (axis == -1) return Flow{y, merge_masks(l)};
  if (std::ranges::none_of(l.inputs, [](const Flow& x) { return x.mask.defined(); })) return y;
  const Tensor counts = l.constant({.dtype = DType::boolean, .ints = {1}});
  Tensors masks;
  for (const Flow& x : l.inputs) {
    masks.push_back(x.mask.defined() ? x.mask : expand_to(counts, lengths_of(x.values, 0, rank - 1)));
  }
  return Flow{y, concat(masks, axis)};
}

// Each input becomes a batch of matrices, whose other axis is the result's if the input has one.
Flows lower_dot(const LayerContext& l) {
  expect_merged_inputs(l, true);
  std::vector<int> axes = l.settings.extent("axes", 2, {}, SettingsReader::kAnyInt);
  const bool normalize = l.settings.flag("normalize", false);
  Tensors matrices;
  for (int i = 0; i < 2; ++i) {
    Tensor x = l.inputs[i].values;
    axes[i] = normalize_axis("axes", axes[i], x.rank());
    if (axes[i] == 0 || x.rank() > 3) {
      throw invalid_argument("axis {} of {} is chosen, expected one after the batch's in 2 or 3", axes[i], x.shape());
    }
    if (normalize) x = unit_normalized(x, axes[i], 1e-12);
    matrices.push_back(x.rank() == 2 ? expand_dims(x, 2) : x);
  }
  const Tensor y = matmul(matrices[0], matrices[1], {.transpose_a = axes[0] == 1, .transpose_b = axes[1] == 2});
  if (l.inputs[0].values.rank() == 2) return squeeze(y, {1});
  return l.inputs[1].values.rank() == 2 ? squeeze(y, {2}) : y;
}

Flows lower_constant(const LayerContext& l) { return l.constant(HostTensor::scalar(l.settings.number("value"))); }

}  // namespace

void add_merging_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Add"] = {std::bind_front(combine_inputs, add, false), handled};
  table["Multiply"] = {std::bind_front(combine_inputs, multiply, false), handled};
  table["Maximum"] = {std::bind_front(combine_inputs, maximum, false), handled};
  table["Minimum"] = {std::bind_front(combine_inputs, minimum, false), handled};
  table["Subtract"] = {std::bind_front(combine_inputs, subtract, true), handled};
  table["Average"] = {lower_average, handled};
  table["Concatenate"] = {lower_concatenate, handled};
  table["Dot"] = {lower_dot};

  // Operations, as release 0.1 saved them.
  table["Divide"] = table["TrueDivide"] = {std::bind_front(combine_inputs, divide, true)};
  table["NotEqual"] = {std::bind_front(combine_inputs, not_equal, true)};
  table["Constant"] = {lower_constant};
}

}  // namespace fragflow
