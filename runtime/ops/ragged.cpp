#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/sparse.h"
#include "runtime/ops/moving.h"

// The host works out where values go. The values themselves stay on the GPU.

namespace fragflow {
namespace {

using RowSplits = std::vector<int>;

RowSplits read_row_splits(std::string_view name, const Tensor& tensor) {
  RowSplits splits = read_ints(name, tensor);
  if (splits.empty() || splits.front() < 0 || !std::is_sorted(splits.begin(), splits.end())) {
    throw invalid_argument("{} holds row splits that are empty, negative or out of order", name);
  }
  return splits;
}

// Throws unless the rows of each ragged axis lie within the next one, and those of the last within the values.
void expect_nested(std::string_view name, const std::vector<RowSplits>& levels, const Tensor& values) {
  expect_at_least(fmt::format("the length of {}", name), std::ssize(levels), 1);
  expect_min_rank("values", values.shape(), 1);
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const auto available = i + 1 < levels.size() ? std::ssize(levels[i + 1]) - 1 : values.shape()[0];
    if (levels[i].back() > available) {
      throw invalid_argument("ragged axis {} of {} has {} entries, expected at most {}", i, name, levels[i].back(),
                             available);
    }
  }
}

struct RaggedGatherAttrs {
  std::optional<int> output_ragged_rank;
};

void fields(AttrReader& in, RaggedGatherAttrs& attrs) { in.optional("outputRaggedRank", attrs.output_ragged_rank); }

Tensors ragged_gather_kernel(const Backend& backend, const Tensor& values, const Tensor& indices, const Tensors& splits,
                             const RaggedGatherAttrs& attrs) {
  std::vector<RowSplits> levels;
  for (const Tensor& tensor : splits) levels.push_back(read_row_splits("paramsNestedSplits", tensor));
  expect_nested("paramsNestedSplits", levels, values);
  expect_dtype("indices", indices, kInt);
  if (const int rank = indices.rank() - 1 + static_cast<int>(levels.size());
      attrs.output_ragged_rank.value_or(rank) != rank) {
    throw invalid_argument("outputRaggedRank is {}, expected {}", attrs.output_ragged_rank.value_or(rank), rank);
  }
  std::vector<int> rows = indices.to_vector<int>();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    expect_entry_below("indices", i, rows[i], static_cast<int>(levels.front().size()) - 1);
  }

  Tensors outputs;
  for (int axis = 1; axis < indices.rank(); ++axis) {
    const Tensor row_numbers = backend.arange(0, span_of(indices.shape(), 0, axis) + 1.0, 1, DType::int32);
    outputs.push_back(row_numbers * indices.shape()[axis]);
  }
  for (const RowSplits& level : levels) {
    RowSplits gathered{0};
    for (const int row : rows) {
      gathered.push_back(gathered.back() + expect_host_entries("a row", level[row + 1] - level[row]));
      expect_host_entries("the result", gathered.back());
    }
    std::vector<int> entries(gathered.back());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::iota(entries.begin() + gathered[i], entries.begin() + gathered[i + 1], level[rows[i]]);
    }
    rows = std::move(entries);
    outputs.push_back(upload_ints(backend, gathered));
  }
  if (indices.rank() == 0) outputs.erase(outputs.begin());  // A single row has no outer axis.
  outputs.push_back(gather(values, upload_ints(backend, rows)));
  return outputs;
}

std::vector<double> read_range_bounds(const Tensor& tensor) {
  const auto widen = [](const auto& values) { return std::vector<double>(values.begin(), values.end()); };
  return tensor.dtype() == DType::int32 ? widen(tensor.to_vector<int>()) : widen(tensor.to_vector<float>());
}

Tensors ragged_range_kernel(const Backend& backend, const Tensor& starts, const Tensor& limits, const Tensor& deltas) {
  Shape shape{1};
  for (const Tensor& tensor : {deltas, limits, starts}) {
    if (tensor.rank() > 0) shape = {tensor.shape()[0]};
  }
  const auto per_row = [&](std::string_view name, const Tensor& tensor) {
    expect_dtype(name, tensor, {starts.dtype()});
    if (tensor.rank() > 0) expect_shape(name, tensor, shape);
    return broadcast_to(tensor, shape);
  };
  const Tensors bounds{per_row("starts", starts), per_row("limits", limits), per_row("deltas", deltas)};
  const std::vector<double> start = read_range_bounds(bounds[0]);
  const std::vector<double> limit = read_range_bounds(bounds[1]);
  const std::vector<double> delta = read_range_bounds(bounds[2]);

  RowSplits splits{0};
  for (int i = 0; i < shape[0]; ++i) {
    double steps = (limit[i] - start[i]) / delta[i];
    if (!std::isfinite(steps)) {
      throw invalid_argument("row {} runs from {} to {} by {}, expected finite bounds and no delta of 0", i, start[i],
                             limit[i], delta[i]);
    }
    if (starts.dtype() == DType::float32) steps = static_cast<float>(steps);  // So that 0 to 0.3 by 0.1 is 3 steps.
    const auto length = static_cast<std::int64_t>(std::ceil(std::clamp<double>(steps, 0, kMaxElements)));
    splits.push_back(expect_host_entries("the result", splits.back() + length));
  }
  const Tensor row_splits = upload_ints(backend, splits);
  const Tensor positions = backend.arange(0, splits.back(), 1, DType::int32);
  const Tensor rows = search_sorted(row_splits, positions, Side::right) - 1;
  const Tensor steps = cast(positions - gather(row_splits, rows), starts.dtype());
  return {row_splits, gather(bounds[0], rows) + steps * gather(bounds[2], rows)};
}

struct RaggedToDenseAttrs {
  std::vector<std::string> partition_types;
};

void fields(AttrReader& in, RaggedToDenseAttrs& attrs) { in.required("rowPartitionTypes", attrs.partition_types); }

RowSplits splits_of_row_ids(const std::vector<int>& ids, int rows) {
  if (!std::is_sorted(ids.begin(), ids.end())) throw invalid_argument("rowPartitionTensors holds row ids out of order");
  RowSplits splits(expect_host_entries("the row splits", rows + 1LL));
  for (std::size_t i = 0; i < ids.size(); ++i) {
    expect_entry_below("the row ids", i, ids[i], rows);
    ++splits[ids[i] + 1];
  }
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  return splits;
}

// Brings TensorFlow's ways of marking rows to one.
std::vector<RowSplits> read_partitions(const Tensors& partitions, const std::vector<std::string>& types) {
  if (types.size() != partitions.size()) {
    throw invalid_argument("rowPartitionTypes has length {}, expected that of rowPartitionTensors, {}", types.size(),
                           partitions.size());
  }
  std::vector<RowSplits> levels;
  int rows = 0;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i] == "FIRST_DIM_SIZE" && i == 0) {
      expect_shape("the FIRST_DIM_SIZE tensor", partitions[i], {});
      expect_dtype("the FIRST_DIM_SIZE tensor", partitions[i], kInt);
      rows = partitions[i].item<int>();
      expect_at_least("the FIRST_DIM_SIZE tensor", rows, 0);
      continue;
    }
    if (types[i] == "ROW_SPLITS") {
      levels.push_back(read_row_splits("rowPartitionTensors", partitions[i]));
    } else if (types[i] == "VALUE_ROWIDS" && i > 0) {
      levels.push_back(splits_of_row_ids(read_ints("rowPartitionTensors", partitions[i]), rows));
    } else {
      throw invalid_argument("rowPartitionTypes[{}] is '{}', expected ROW_SPLITS or {}", i, types[i],
                             i == 0 ? "FIRST_DIM_SIZE" : "VALUE_ROWIDS");
    }
    rows = levels.back().back();
  }
  return levels;
}

// The dense shape: as `requested` says, where it is not unknown or -1.
Shape dense_shape_of(const std::vector<RowSplits>& levels, const Shape& item, const Tensor& requested) {
  std::vector<int> lengths{static_cast<int>(levels.front().size()) - 1};
  for (const RowSplits& level : levels) {
    int longest = 0;
    for (std::size_t i = 1; i < level.size(); ++i) longest = std::max(longest, level[i] - level[i - 1]);
    lengths.push_back(longest);
  }
  Shape shape = join_shapes({lengths, item});
  if (requested.rank() > 0) {
    const Shape wanted = read_ints("shape", requested);
    expect_one_per_axis("shape", wanted.rank(), shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = wanted[axis] == -1 ? shape[axis] : wanted[axis];
    if (axes_of(shape, static_cast<int>(lengths.size())) != item) {
      throw invalid_argument("shape is {}, expected it to end in {}, as values does", wanted, item);
    }
  }
  check_shape("shape", shape);
  return shape;
}

Tensor ragged_to_dense_kernel(const Backend& backend, const Tensor& values, const Tensor& requested,
                              const Tensor& default_value, const Tensors& partitions, const RaggedToDenseAttrs& attrs) {
  const std::vector<RowSplits> levels = read_partitions(partitions, attrs.partition_types);
  expect_nested("rowPartitionTensors", levels, values);
  const Shape item = axes_of(values.shape(), 1);
  const Shape shape = dense_shape_of(levels, item, requested);
  expect_dtype("defaultValue", default_value, {values.dtype()});
  const Tensor filler = expand_dims(broadcast_to(default_value, item));

  // For each position of the axes so far, the row that it holds, or -1.
  const int rows = std::min(shape[0], static_cast<int>(levels.front().size()) - 1);
  std::vector<int> held(expect_host_entries("the result", shape[0]), -1);
  std::iota(held.begin(), held.begin() + rows, 0);
  int axis = 0;
  for (const RowSplits& level : levels) {
    const int length = shape[++axis];
    std::vector<int> entries(expect_host_entries("the result", std::ssize(held) * length), -1);
    for (int i = 0; i < std::ssize(held); ++i) {
      if (held[i] < 0) continue;
      const auto first = entries.begin() + i * length;
      std::iota(first, first + std::min(length, level[held[i] + 1] - level[held[i]]), level[held[i]]);
    }
    held = std::move(entries);
  }
  return reshape(gather(concat({filler, values}), upload_ints(backend, held) + 1), shape);
}

RaggedTensor ragged_from_outputs(const Tensors& outputs) {
  return {{outputs.begin(), outputs.end() - 1}, outputs.back()};
}

Tensors followed_by_splits(Tensors inputs, const RaggedTensor& ragged) {
  inputs.insert(inputs.end(), ragged.splits.begin(), ragged.splits.end());
  return inputs;
}

constexpr OpDef kRaggedGather{.name = "RaggedGather",
                              .inputs = {"paramsDenseValues", "indices", "paramsNestedSplits..."},
                              .dtypes = kAnyDType,
                              .run = kernel<ragged_gather_kernel>,
                              .reads_back = true};

constexpr OpDef kRaggedRange{.name = "RaggedRange",
                             .inputs = {"starts", "limits", "deltas"},
                             .dtypes = kNumeric,
                             .run = kernel<ragged_range_kernel>,
                             .width = WidthRule::widens,
                             .reads_back = true};

constexpr OpDef kRaggedToDense{.name = "RaggedTensorToTensor",
                               .inputs = {"values", "shape", "defaultValue", "rowPartitionTensors..."},
                               .dtypes = kAnyDType,
                               .run = kernel<ragged_to_dense_kernel>,
                               .reads_back = true};

}  // namespace

RaggedTensor ragged_gather(const RaggedTensor& ragged, const Tensor& indices) {
  return ragged_from_outputs(
      apply_all(kRaggedGather, followed_by_splits({ragged.values, indices}, ragged), RaggedGatherAttrs{}));
}

RaggedTensor ragged_range(const Tensor& starts, const Tensor& limits, const Tensor& deltas) {
  return ragged_from_outputs(apply_all(kRaggedRange, {starts, limits, deltas}));
}

Tensor ragged_to_dense(const RaggedTensor& ragged, const Tensor& default_value, const Shape& shape) {
  const Backend backend = ragged.values.backend();
  const Tensor requested = shape.rank() == 0 ? backend.scalar(-1) : upload_ints(backend, shape.dims());
  const Tensor filler = default_value.defined() ? default_value : backend.zeros({}, ragged.values.dtype());
  return apply_op(kRaggedToDense, followed_by_splits({ragged.values, requested, filler}, ragged),
                  RaggedToDenseAttrs{std::vector<std::string>(ragged.splits.size(), "ROW_SPLITS")});
}

void register_ragged(Registry& registry) { registry.add({&kRaggedGather, &kRaggedRange, &kRaggedToDense}); }

}  // namespace fragflow
