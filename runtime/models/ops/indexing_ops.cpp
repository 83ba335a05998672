#include "fragflow/indexing.h"
#include "fragflow/sparse.h"
#include "runtime/core/apply.h"
#include "runtime/models/ops/op_table.h"
#include "runtime/ops/registry.h"

// Gathers, scatters, sorting, and sparse and ragged tensors.

namespace fragflow {
namespace {

Tensor one_hot_along(const Inputs& in, int axis) {
  const Tensor hot = one_hot(in[0], in.integer(1),
                             {.on_value = in.number(2), .off_value = in.number(3), .dtype = in.values[2].dtype()});
  const int last = hot.rank() - 1;
  if (axis == -1 || axis == last) return hot;
  if (axis < 0 || axis > last) throw invalid_argument("axis is {}, expected -1 to {}", axis, last);
  std::vector<int> perm;
  for (int i = 0; i <= last; ++i) perm.push_back(i == axis ? last : i - (i > axis ? 1 : 0));
  return transpose(hot, perm);
}

/// Empty weights stand for ones of their dtype.
Op bincount_op(Tensor (*count)(const Tensor&, int, const BincountOptions&), const Attrs& attrs) {
  return [count, binary = attrs.get("binary_output", false)](Inputs& in) {
    const Tensor weights = in.values[2].shape().elements() == 0 ? Tensor{} : in[2];
    return cast(count(in[0], in.integer(1), {.weights = weights, .binary_output = binary}), in.values[2].dtype());
  };
}

Values unique_along(const Tensor& x, int axis) {
  const UniqueResult found = unique(x, axis);
  return {found.values, found.indices};
}

Values largest(const Tensor& x, int k) {
  const TopKResult found = top_k(x, k);
  return {found.values, found.indices};
}

Values splits_then_values(RaggedTensor ragged) {
  ragged.splits.push_back(ragged.values);
  return ragged.splits;
}

void add_sparse_graph_ops(OpTable& table) {
  table.add("SparseToDense", 4, [](Inputs& in) { return sparse_to_dense(in[0], in[2], in.ints(1), in[3]); });
  table.add("SparseSegmentSum", 3, [](Inputs& in) { return sparse_segment_sum(in[0], in[1], in[2]); });
  table.add("SparseSegmentMean", 3, [](Inputs& in) { return sparse_segment_mean(in[0], in[1], in[2]); });
  table
      .add("SparseFillEmptyRows", 4,
           [](Inputs& in) {
             const SparseFillEmptyRowsResult filled = sparse_fill_empty_rows(in[0], in[1], in[2], in[3]);
             return Values{filled.indices, filled.values, filled.empty_rows, filled.reverse_index_map};
           })
      .output_names = {"output_indices", "output_values", "empty_row_indicator", "reverse_index_map"};
  table
      .add("SparseReshape", 3,
           [](Inputs& in) {
             const SparseReshapeResult reshaped = sparse_reshape(in[0], in[1], in[2]);
             return Values{reshaped.indices, reshaped.shape};
           })
      .output_names = {"output_indices", "output_shape"};

  table.add("RaggedRange", 3, [](Inputs& in) { return splits_then_values(ragged_range(in[0], in[1], in[2])); })
      .output_names = {"rt_nested_splits", "rt_dense_values"};
  GraphOp& gather_rows = table.add("RaggedGather", {3, GraphOp::kMany}, [](Inputs& in) {
    return splits_then_values(ragged_gather({in.range(0, in.size() - 2), in[in.size() - 2]}, in[in.size() - 1]));
  });
  gather_rows.output_names = {"output_nested_splits", "output_dense_values"};
  gather_rows.count_outputs = [](const Node& node) { return count_attr(node.attrs, "OUTPUT_RAGGED_RANK") + 1; };
  table.add_with_attrs("RaggedTensorToTensor", {4, GraphOp::kMany}, [](const Attrs& attrs) -> Op {
    constexpr std::string_view kName = "RaggedTensorToTensor";
    const Attrs own{{"rowPartitionTypes", attrs.get<std::vector<std::string>>("row_partition_types")}};
    return [kName, parsed = kernel_attrs(kName, own)](Inputs& in) {
      Tensors inputs = in.all();
      std::swap(inputs[0], inputs[1]);  // TensorFlow has the shape before the values.
      return apply_op(builtin_registry().op(kName), inputs, parsed);
    };
  });
}

}  // namespace

void add_indexing_ops(OpTable& table) {
  add_sparse_graph_ops(table);
  table.add_with_attrs("GatherV2", {2, 3}, [](const Attrs& attrs) -> Op {
    return [batch_dims = attrs.get("batch_dims", 0)](Inputs& in) {
      return gather(in[0], in[1],
                    {.axis = in.size() == 3 ? in.integer(2) : 0,
                     .batch_dims = batch_dims < 0 ? batch_dims + in[1].rank() : batch_dims});
    };
  });
  table.alias("GatherV2", {"Gather"});
  table.add("GatherNd", 2, [](Inputs& in) { return gather_nd(in[0], in[1]); });
  table.add("ScatterNd", 3, [](Inputs& in) { return scatter_nd(in[0], in[1], in.ints(2)); });
  table.add("TensorScatterUpdate", 3, [](Inputs& in) { return tensor_scatter_update(in[0], in[1], in[2]); });
  table.add("TensorScatterAdd", 3, [](Inputs& in) { return in[0] + scatter_nd(in[1], in[2], in[0].shape()); });
  table.add("TensorScatterSub", 3, [](Inputs& in) { return in[0] - scatter_nd(in[1], in[2], in[0].shape()); });
  table.add_with_attrs("OneHot", 4, [](const Attrs& attrs) -> Op {
    return [axis = attrs.get("axis", -1)](Inputs& in) { return one_hot_along(in, axis); };
  });
  table.add("UnsortedSegmentSum", 3, [](Inputs& in) { return unsorted_segment_sum(in[0], in[1], in.integer(2)); });
  table.add_with_attrs("Bincount", 3, std::bind_front(bincount_op, bincount));
  table.add_with_attrs("DenseBincount", 3, std::bind_front(bincount_op, dense_bincount));
  table.add("LowerBound", 2, [](Inputs& in) { return search_sorted(in[0], in[1], Side::left); });
  table.add("UpperBound", 2, [](Inputs& in) { return search_sorted(in[0], in[1], Side::right); });
  table
      .add_with_attrs("TopKV2", {1, 2},
                      [](const Attrs& attrs) -> Op {
                        return [k = attrs.get("k", 1)](Inputs& in) {
                          return largest(in[0], in.size() == 2 ? in.integer(1) : k);
                        };
                      })
      .output_names = {"values", "indices"};
  table.alias("TopKV2", {"TopK"});
  table.add("Unique", 1, [](Inputs& in) { return unique_along(in[0], 0); }).output_names = {"y", "idx"};
  table
      .add("UniqueV2", 2,
           [](Inputs& in) { return unique_along(in[0], in.values[1].shape().elements() == 0 ? 0 : in.integer(1)); })
      .output_names = {"y", "idx"};
  table.add("Where", 1, [](Inputs& in) { return argwhere(in[0]); });
}

}  // namespace fragflow
