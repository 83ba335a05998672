#include <algorithm>

#include "runtime/models/layers/layer_writer.h"

// Layers with several inputs, and the operations on tensors that Keras 3 lists among a model's layers.

namespace fragflow {
namespace {

void expect_merged_inputs(const LayerWriter& l, bool exactly_two) {
  if (exactly_two ? l.inputs.size() != 2 : l.inputs.empty()) {
    throw invalid_argument("there are {} inputs, expected {}", l.inputs.size(), exactly_two ? "2" : "some");
  }
  l.portable_if(l.inputs.size() > 1);
}

/// In Keras 2 a step counts if it does in every input. In Keras 3 it counts if it does in any.
std::optional<Edge> merge_masks(const LayerWriter& l) {
  const bool needs_any = l.settings.has("any_mask") && l.settings.flag("any_mask", false);
  std::optional<Edge> merged;
  for (const Flow& x : l.inputs) {
    if (!x.mask && needs_any) return {};
    if (!x.mask) continue;
    l.portable_if(false);
    merged = merged ? l.op(needs_any ? "LogicalOr" : "LogicalAnd", {*merged, *x.mask}) : *x.mask;
  }
  return merged;
}

/// Keras broadcasts an input of lower rank by adding axes after its batch's.
Flow raise_rank(const LayerWriter& l, Flow x, int rank) {
  std::vector<int> dims = x.shape.dims();
  if (dims.empty()) return {x.edge, std::vector<int>(rank, 1)};
  for (; std::ssize(dims) < rank; dims.insert(dims.begin() + 1, 1)) x.edge = l.expand_dims(x.edge, 1);
  return {x.edge, dims};
}

Flow combine_inputs(const std::string& op, bool exactly_two, const LayerWriter& l) {
  expect_merged_inputs(l, exactly_two);
  int rank = 0;
  for (const Flow& x : l.inputs) rank = std::max(rank, x.rank());
  Flow y = raise_rank(l, l.inputs[0], rank);
  for (std::size_t i = 1; i < l.inputs.size(); ++i) {
    Flow x = raise_rank(l, l.inputs[i], rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (x.shape[axis] == 1) x.shape[axis] = y.shape[axis];
      if (y.shape[axis] == 1) y.shape[axis] = x.shape[axis];
    }
    y = {l.op(op, {y.edge, x.edge}), common_shape(y.shape, x.shape)};
  }
  y.mask = merge_masks(l);
  return y;
}

Flows lower_average(const LayerWriter& l) {
  const Flow total = combine_inputs("AddV2", false, l);
  return total.with(l.multiply(total.edge, 1.0F / l.inputs.size()));
}

Flows lower_not_equal(const LayerWriter& l) {
  const Flow y = combine_inputs("NotEqual", true, l);
  return Flow{y.edge, y.shape, DType::boolean};
}

Flows lower_concatenate(const LayerWriter& l) {
  expect_merged_inputs(l, false);
  const int rank = l.inputs[0].rank();
  const int axis = l.settings.axis("axis", rank);
  Shape shape = with_length(l.inputs[0].shape, axis, 0);
  std::vector<Edge> parts;
  for (const Flow& x : l.inputs) {
    const int before = shape[axis];
    shape = common_shape(with_length(shape, axis, -1), x.shape);
    shape[axis] =
        before < 0 || x.shape[axis] < 0 ? -1 : checked_length("the result", std::int64_t{before} + x.shape[axis]);
    parts.push_back(x.edge);
  }
  Flow y{l.concat(parts, axis), shape};
  const auto is_masked = [](const Flow& x) { return x.mask.has_value(); };
  if (axis == rank - 1) {
    y.mask = merge_masks(l);
  } else if (std::any_of(l.inputs.begin(), l.inputs.end(), is_masked)) {
    l.portable_if(false);
    parts.clear();
    for (const Flow& x : l.inputs) {
      const auto ones = [&] { return l.op("Fill", {l.lengths(x.edge, 0, rank - 1), 1.0F}, {{"T", DType::float32}}); };
      parts.push_back(x.mask ? *x.mask : l.cast(ones(), DType::float32, DType::boolean));
    }
    y.mask = l.concat(parts, axis);
  }
  return y;
}

// Each input becomes a batch of matrices, whose other axis is the result's if the input has one.
Flows lower_dot(const LayerWriter& l) {
  expect_merged_inputs(l, true);
  std::vector<int> axes = l.settings.extent("axes", 2, {}, SettingsReader::kAnyInt);
  const bool normalize = l.settings.flag("normalize", false);
  std::vector<int> dims{l.inputs[0].shape[0]};
  std::vector<Edge> matrices;
  for (int i = 0; i < 2; ++i) {
    const Flow& x = l.inputs[i];
    axes[i] = normalize_axis("axes", axes[i], x.rank());
    if (axes[i] == 0 || x.rank() > 3) {
      throw invalid_argument("axis {} of {} is chosen, expected one after the batch's in 2 or 3", axes[i], x.shape);
    }
    Edge matrix = x.edge;
    if (normalize) {
      const Edge squares = l.reduce("Sum", l.op("Square", {matrix}), {axes[i]}, true);
      matrix = l.multiply(matrix, l.op("Rsqrt", {l.op("Maximum", {squares, 1e-12F})}));
    }
    matrices.push_back(x.rank() == 2 ? l.expand_dims(matrix, 2) : matrix);
    if (x.rank() == 3) dims.push_back(x.shape[3 - axes[i]]);
  }
  common_shape({l.inputs[0].shape[axes[0]]}, {l.inputs[1].shape[axes[1]]});
  const Edge y = l.op("BatchMatMulV2", {matrices[0], matrices[1]}, {{"adj_x", axes[0] == 1}, {"adj_y", axes[1] == 2}});
  if (dims.size() == 3) return Flow{y, dims};
  dims.resize(2, 1);
  return Flow{l.squeeze(y, l.inputs[0].rank() == 2 ? 1 : 2), dims};
}

Flows lower_constant(const LayerWriter& l) {
  return Flow{l.graph().constant(HostTensor::scalar(l.settings.number("value"))), {}};
}

}  // namespace

void add_merging_layers(LayerTable& table) {
  using enum LayerKind::Masks;
  table["Add"] = {std::bind_front(combine_inputs, "AddV2", false), handled};
  table["Multiply"] = {std::bind_front(combine_inputs, "Mul", false), handled};
  table["Maximum"] = {std::bind_front(combine_inputs, "Maximum", false), handled};
  table["Minimum"] = {std::bind_front(combine_inputs, "Minimum", false), handled};
  table["Subtract"] = {std::bind_front(combine_inputs, "Sub", true), handled, false};
  table["Average"] = {lower_average, handled};
  table["Concatenate"] = {lower_concatenate, handled};
  table["Dot"] = {lower_dot};

  table["Divide"] = table["TrueDivide"] = {std::bind_front(combine_inputs, "RealDiv", true), dropped, false};
  table["NotEqual"] = {lower_not_equal, dropped, false};
  table["Constant"] = {lower_constant, dropped, false};
}

}  // namespace fragflow
