#include "base/shapes.h"
#include "runtime/models/ops/op_table.h"

// Ops that make, measure and rearrange tensors.

namespace fragflow {
namespace {

/// An op that describes each input's shape. While a shape stays, so does the value that describes it, and with that
/// everything that is computed from it.
GraphOp shape_query(GraphOp::Arity inputs, HostTensor (*describe)(const Shape&)) {
  const Op op = [describe, last = Values{}](Inputs& in) mutable {
    last.resize(in.values.size());
    for (std::size_t i = 0; i < last.size(); ++i) {
      HostTensor now = describe(in.values[i].shape());
      if (!last[i].alive() || last[i].host().ints != now.ints) last[i] = Value{std::move(now)}.numbered();
    }
    return last;
  };
  return {.inputs = inputs,
          .make = [op](const Attrs&) { return op; },
          .source = GraphOp::Source::itself,
          .count_outputs = [](const Node& node) { return static_cast<int>(node.inputs.size()); }};
}

void add_shape_queries(OpTable& table) {
  table["ShapeN"] = shape_query({1, GraphOp::kMany}, [](const Shape& shape) { return HostTensor::list(shape.dims()); });
  (table["Shape"] = table["ShapeN"]).inputs = 1;
  table["Rank"] = shape_query(1, [](const Shape& shape) { return HostTensor::scalar(shape.rank()); });
  table["Size"] =
      shape_query(1, [](const Shape& shape) { return HostTensor::scalar(static_cast<int>(shape.elements())); });
  table.add("BroadcastArgs", 2,
            [](Inputs& in) { return HostTensor::list(broadcast_shapes(in.ints(0), in.ints(1)).dims()); });
}

Op strided_slice_op(const Attrs& attrs) {
  const StridedSliceOptions masks{.begin_mask = attrs.get("begin_mask", 0),
                                  .end_mask = attrs.get("end_mask", 0),
                                  .ellipsis_mask = attrs.get("ellipsis_mask", 0),
                                  .new_axis_mask = attrs.get("new_axis_mask", 0),
                                  .shrink_axis_mask = attrs.get("shrink_axis_mask", 0)};
  return [masks](Inputs& in) {
    StridedSliceOptions options = masks;
    options.begin = in.ints(1);
    options.end = in.ints(2);
    options.strides = in.ints(3);
    return strided_slice(in[0], options);
  };
}

Op mirror_pad_op(const Attrs& attrs) {
  const auto& name = attrs.get<std::string>("mode");
  if (name != "REFLECT" && name != "SYMMETRIC")
    throw invalid_argument("mode is {}, expected REFLECT or SYMMETRIC", name);
  const MirrorMode mode = name == "REFLECT" ? MirrorMode::reflect : MirrorMode::symmetric;
  return [mode](Inputs& in) { return mirror_pad(in[0], in.paddings(1), mode); };
}

Tensor fill_tensor(const Inputs& in) {
  const Value& value = in.values[1];
  if (value.is_host_scalar()) return in.backend.full(in.ints(0), in.number(1), value.dtype());
  return broadcast_to(in[1], in.ints(0));
}

/// Zeros outside a band of diagonals. A negative count keeps that whole triangle.
Tensor matrix_band(const Inputs& in) {
  const auto positions = [&](int axis) { return in.backend.arange(0, in[0].shape()[axis], 1, DType::int32); };
  const auto reach = [&](int index) { return in.integer(index) < 0 ? GraphOp::kMany : in.integer(index); };
  const Tensor below = expand_dims(positions(-2), 1) - positions(-1);
  return where(logical_and(below <= reach(1), below >= -reach(2)), in[0], 0);
}

void add_splitting_ops(OpTable& table) {
  const auto counted_by = [](std::string_view name) {
    return [name](const Node& node) { return count_attr(node.attrs, name); };
  };
  table.add("ConcatV2", {2, GraphOp::kMany},
            [](Inputs& in) { return concat(in.range(0, in.size() - 1), in.integer(in.size() - 1)); });
  table.add("Concat", {2, GraphOp::kMany}, [](Inputs& in) { return concat(in.range(1, in.size()), in.integer(0)); });
  table.add_with_attrs("Pack", {1, GraphOp::kMany}, [](const Attrs& attrs) -> Op {
    return [axis = attrs.get("axis", 0)](Inputs& in) { return stack(in.all(), axis); };
  });
  table
      .add_with_attrs("Unpack", 1,
                      [](const Attrs& attrs) -> Op {
                        return [axis = attrs.get("axis", 0), count = attrs.get<int>("num")](Inputs& in) {
                          if (in[0].shape()[axis] != count) {
                            throw invalid_argument("x has shape {}, expected length {} on axis {}", in[0].shape(),
                                                   count, axis);
                          }
                          return unstack(in[0], axis);
                        };
                      })
      .count_outputs = counted_by("num");
  table
      .add_with_attrs("Split", 2,
                      [](const Attrs& attrs) -> Op {
                        return [count = attrs.get<int>("num_split")](Inputs& in) {
                          return split(in[1], count, in.integer(0));
                        };
                      })
      .count_outputs = counted_by("num_split");
  table
      .add_with_attrs("SplitV", 3,
                      [](const Attrs& attrs) -> Op {
                        return [count = attrs.get<int>("num_split")](Inputs& in) {
                          return split_sizes(in[0], in.ints(1, count), in.integer(2));
                        };
                      })
      .count_outputs = counted_by("num_split");
}

}  // namespace

void add_shaping_ops(OpTable& table) {
  add_shape_queries(table);
  add_splitting_ops(table);
  table.add("Fill", 2, fill_tensor);
  table.add("Range", 3, [](Inputs& in) {
    return in.backend.arange(in.number(0), in.number(1), in.number(2), in.values[0].dtype());
  });
  table.add("LinSpace", 3, [](Inputs& in) { return in.backend.linspace(in.number(0), in.number(1), in.integer(2)); });
  table.add("Reshape", 2, [](Inputs& in) { return reshape(in[0], in.ints(1)); });
  table.add("ExpandDims", 2, [](Inputs& in) { return expand_dims(in[0], in.integer(1)); });
  table.add_with_attrs("Squeeze", 1, [](const Attrs& attrs) -> Op {
    return [axes = attrs.get("squeeze_dims", std::vector<int>{})](Inputs& in) { return squeeze(in[0], axes); };
  });
  table.add("Transpose", 2, [](Inputs& in) { return transpose(in[0], in.ints(1, in[0].rank())); });
  table.add("BroadcastTo", 2, [](Inputs& in) { return broadcast_to(in[0], in.ints(1)); });
  table.add("Tile", 2, [](Inputs& in) { return tile(in[0], in.ints(1)); });
  table.add("ReverseV2", 2, [](Inputs& in) { return reverse(in[0], in.ints(1)); });
  table.add("Reverse", 2, [](Inputs& in) {
    std::vector<int> axes;
    const std::vector<int>& flags = in.values[1].host().ints;
    for (int axis = 0; axis < std::ssize(flags); ++axis) {
      if (flags[axis] != 0) axes.push_back(axis);
    }
    return reverse(in[0], axes);
  });
  table.add("Slice", 3, [](Inputs& in) { return slice(in[0], in.ints(1), in.ints(2)); });
  table.add_with_attrs("StridedSlice", 4, strided_slice_op);
  table.add("Pad", 2, [](Inputs& in) { return pad(in[0], in.paddings(1)); });
  table.add("PadV2", 3, [](Inputs& in) { return pad(in[0], in.paddings(1), in.number(2)); });
  table.add_with_attrs("MirrorPad", 2, mirror_pad_op);
  for (const auto& [name, move] : {std::pair{"DepthToSpace", &depth_to_space}, {"SpaceToDepth", &space_to_depth}}) {
    table.add_with_attrs(name, 1, [move = move](const Attrs& attrs) -> Op {
      return [move, size = attrs.get<int>("block_size"), format = data_format_attr(attrs)](Inputs& in) {
        return move(in[0], size, format);
      };
    });
  }
  table.add("SpaceToBatchND", 3, [](Inputs& in) { return space_to_batch(in[0], in.ints(1), in.paddings(2)); });
  table.add("BatchToSpaceND", 3, [](Inputs& in) { return batch_to_space(in[0], in.ints(1), in.paddings(2)); });
  table.add("Diag", 1, [](Inputs& in) { return diag(in[0]); });
  table.add("MatrixBandPart", 3, matrix_band);
}

}  // namespace fragflow
