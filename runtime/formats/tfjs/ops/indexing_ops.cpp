#include <nlohmann/json.hpp>

#include <algorithm>

#include "fragflow/indexing.h"
#include "fragflow/sparse.h"
#include "runtime/core/apply.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/selection.h"

// Gathers, scatters, sorting, and sparse and ragged tensors.

namespace fragflow {
namespace {

Tensor one_hot_along(const OpInputs& in, int axis) {
  const Tensor hot =
      one_hot(in[0], in.integer(1), {.on_value = in.number(2), .off_value = in.number(3), .dtype = in[2].dtype()});
  const int last = hot.rank() - 1;
  if (axis == -1 || axis == last) return hot;
  if (axis < 0 || axis > last) throw invalid_argument("axis is {}, expected -1 to {}", axis, last);
  std::vector<int> perm;
  for (int i = 0; i <= last; ++i) perm.push_back(i == axis ? last : i - (i > axis ? 1 : 0));
  return transpose(hot, perm);
}

/// Empty weights stand for ones of their dtype.
Op bincount_op(Tensor (*count)(const Tensor&, int, const BincountOptions&), const Attrs& attrs) {
  return [count, binary = attrs.get("binary_output", false)](OpInputs& in) {
    const Tensor weights = in[2].shape().elements() == 0 ? Tensor{} : in[2];
    return cast(count(in[0], in.integer(1), {.weights = weights, .binary_output = binary}), in[2].dtype());
  };
}

OpResults unique_along(const Tensor& x, int axis) {
  const UniqueResult found = unique(x, axis);
  return {found.values, found.indices};
}

OpResults largest(const Tensor& x, int k) {
  const TopKResult found = top_k(x, k);
  return {found.values, found.indices};
}

OpResults splits_then_values(RaggedTensor ragged) {
  ragged.splits.push_back(ragged.values);
  return ragged.splits;
}

Op gather_op(const Attrs& attrs) {
  return [batch_dims = attrs.get("batch_dims", 0)](OpInputs& in) {
    const int axis = in.size() == 3 ? in.integer(2) : 0;
    check_host_indices(in[1], {in[0].shape()[axis]});
    return gather(in[0], in[1], {axis, batch_dims});
  };
}

/// Adds an op whose input `indices` lists coordinates within its first input or, if that is the one, within a shape.
void add_coordinate_op(OpTable& table, std::string_view name, int inputs, int indices, const Op& op) {
  table.add_with_attrs(name, inputs, [=](const Attrs& attrs) -> Op {
    return [=, checks = attrs.get<std::string>("bad_indices_policy", "") != "IGNORE"](OpInputs& in) {
      const Shape shape = indices == 0 ? Shape{in.ints(2)} : in[0].shape();
      if (checks) check_host_indices(in[indices], axes_of(shape, 0, coordinate_depth("indices", in[indices], shape)));
      return op(in);
    };
  });
}

Tensor invert_permutation(const OpInputs& in) {
  expect_rank("x", in[0].shape(), 1);
  if (!is_small_host_value(in[0])) return argsort(in[0]);
  const std::vector<int> order = in.ints(0);
  check_host_indices(in[0], in[0].shape());
  std::vector<int> inverse(order.size(), -1);
  for (int i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  if (std::ranges::count(inverse, -1) > 0) throw invalid_argument("x is {}, expected a permutation", Shape{order});
  return in.constant(HostTensor::list(inverse));
}

void add_sparse_graph_ops(OpTable& table) {
  table.add("SparseToDense", 4, [](OpInputs& in) { return sparse_to_dense(in[0], in[2], in.ints(1), in[3]); });
  table.add("SparseSegmentSum", 3, [](OpInputs& in) { return sparse_segment_sum(in[0], in[1], in[2]); });
  table.add("SparseSegmentMean", 3, [](OpInputs& in) { return sparse_segment_mean(in[0], in[1], in[2]); });
  table
      .add("SparseFillEmptyRows", 4,
           [](OpInputs& in) {
             const SparseFillEmptyRowsResult filled = sparse_fill_empty_rows(in[0], in[1], in[2], in[3]);
             return OpResults{filled.indices, filled.values, filled.empty_rows, filled.reverse_index_map};
           })
      .output_names = {"output_indices", "output_values", "empty_row_indicator", "reverse_index_map"};
  table
      .add("SparseReshape", 3,
           [](OpInputs& in) {
             const SparseReshapeResult reshaped = sparse_reshape(in[0], in[1], in[2]);
             return OpResults{reshaped.indices, reshaped.shape};
           })
      .output_names = {"output_indices", "output_shape"};

  table.add("RaggedRange", 3, [](OpInputs& in) { return splits_then_values(ragged_range(in[0], in[1], in[2])); })
      .output_names = {"rt_nested_splits", "rt_dense_values"};
  GraphOp& gather_rows = table.add("RaggedGather", {3, Arity::kMany}, [](OpInputs& in) {
    return splits_then_values(ragged_gather({in.range(0, in.size() - 2), in[in.size() - 2]}, in[in.size() - 1]));
  });
  gather_rows.output_names = {"output_nested_splits", "output_dense_values"};
  gather_rows.count_outputs = [](const NodeDef& node) { return count_attr(node.attrs, "OUTPUT_RAGGED_RANK") + 1; };
  table.add_with_attrs("RaggedTensorToTensor", {4, Arity::kMany}, [](const Attrs& attrs) -> Op {
    const OpDef& op = builtin_registry().op("RaggedTensorToTensor");
    const nlohmann::json own{{"rowPartitionTypes", attrs.get<std::vector<std::string>>("row_partition_types")}};
    AttrReader reader{own};
    return [&op, parsed = op.run.parse(reader)](OpInputs& in) {
      Tensors inputs = in.all();
      std::swap(inputs[0], inputs[1]);  // TensorFlow has the shape before the values.
      return apply_op(op, inputs, parsed);
    };
  });
}

}  // namespace

void check_host_indices(const Tensor& indices, const Shape& bounds) {
  if (!is_on_host(indices)) return;
  const std::vector<int>& values = host_values(indices).ints;
  for (std::size_t i = 0; i < values.size() && bounds.rank() > 0; ++i) {
    expect_entry_below("indices", i, values[i], bounds.dims()[i % bounds.dims().size()]);
  }
}

void add_indexing_ops(OpTable& table) {
  add_sparse_graph_ops(table);
  table.add_with_attrs("GatherV2", {2, 3}, gather_op);
  table.alias("GatherV2", {"Gather"});
  add_coordinate_op(table, "GatherNd", 2, 1, [](OpInputs& in) { return gather_nd(in[0], in[1]); });
  add_coordinate_op(table, "ScatterNd", 3, 0, [](OpInputs& in) { return scatter_nd(in[0], in[1], in.ints(2)); });
  add_coordinate_op(table, "TensorScatterUpdate", 3, 1,
                    [](OpInputs& in) { return tensor_scatter_update(in[0], in[1], in[2]); });
  add_coordinate_op(table, "TensorScatterAdd", 3, 1,
                    [](OpInputs& in) { return in[0] + scatter_nd(in[1], in[2], in[0].shape()); });
  add_coordinate_op(table, "TensorScatterSub", 3, 1,
                    [](OpInputs& in) { return in[0] - scatter_nd(in[1], in[2], in[0].shape()); });
  table.add_with_attrs("OneHot", 4, [](const Attrs& attrs) -> Op {
    return [axis = attrs.get("axis", -1)](OpInputs& in) { return one_hot_along(in, axis); };
  });
  table.add_with_attrs("Bincount", 3, std::bind_front(bincount_op, bincount));
  table.add_with_attrs("DenseBincount", 3, std::bind_front(bincount_op, dense_bincount));
  table.add("LowerBound", 2, [](OpInputs& in) { return search_sorted(in[0], in[1], Side::left); });
  table.add("UpperBound", 2, [](OpInputs& in) { return search_sorted(in[0], in[1], Side::right); });
  table
      .add_with_attrs("TopKV2", {1, 2},
                      [](const Attrs& attrs) -> Op {
                        return [k = attrs.get("k", 1)](OpInputs& in) {
                          return largest(in[0], in.size() == 2 ? in.integer(1) : k);
                        };
                      })
      .output_names = {"values", "indices"};
  table.alias("TopKV2", {"TopK"});
  table.add("Unique", 1, [](OpInputs& in) { return unique_along(in[0], 0); }).output_names = {"y", "idx"};
  table
      .add("UniqueV2", 2,
           [](OpInputs& in) { return unique_along(in[0], in[1].shape().elements() == 0 ? 0 : in.integer(1)); })
      .output_names = {"y", "idx"};
  table.add("InvertPermutation", 1, invert_permutation);
  table
      .add("ListDiff", 2,
           [](OpInputs& in) {
             const ListDiffResult rest = list_diff(in[0], in[1]);
             return OpResults{rest.values, rest.indices};
           })
      .output_names = {"out", "idx"};
  table.add("Where", 1, [](OpInputs& in) { return argwhere(in[0]); });
}

}  // namespace fragflow
