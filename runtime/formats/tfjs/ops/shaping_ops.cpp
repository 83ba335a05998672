#include "base/shapes.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/ops/shaping.h"

// Ops that make, measure and rearrange tensors.

namespace fragflow {
namespace {

Tensors shapes_of_inputs(const OpInputs& in) {
  Tensors shapes;
  for (const Tensor& x : in.all()) shapes.push_back(in.constant(HostTensor::list(x.shape().dims())));
  return shapes;
}

void add_shape_queries(OpTable& table) {
  table.add("Shape", 1, shapes_of_inputs);
  table.add("ShapeN", {1, Arity::kMany}, shapes_of_inputs).count_outputs = table.at("IdentityN").count_outputs;
  table.add("Rank", 1, [](OpInputs& in) { return in.constant(HostTensor::scalar(in[0].rank())); });
  table.add("Size", 1,
            [](OpInputs& in) { return in.constant(HostTensor::scalar(static_cast<int>(in[0].elements()))); });
  table.add("BroadcastArgs", 2, [](OpInputs& in) {
    return in.constant(HostTensor::list(broadcast_shapes(in.ints(0), in.ints(1)).dims()));
  });
}

Op strided_slice_op(const Attrs& attrs) {
  const StridedSliceOptions masks{.begin_mask = attrs.get("begin_mask", 0),
                                  .end_mask = attrs.get("end_mask", 0),
                                  .ellipsis_mask = attrs.get("ellipsis_mask", 0),
                                  .new_axis_mask = attrs.get("new_axis_mask", 0),
                                  .shrink_axis_mask = attrs.get("shrink_axis_mask", 0)};
  return [masks](OpInputs& in) {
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
  return [mode](OpInputs& in) { return mirror_pad(in[0], in.paddings(1), mode); };
}

/// A few integers stay on the host.
Tensor fill_tensor(const OpInputs& in) {
  const Shape shape = in.ints(0);
  const bool is_shape = in[1].dtype() == DType::int32 && shape.elements() <= kMaxHostElements;
  if (!is_shape && is_small_host_value(in[1])) return in.backend.full(shape, in.number(1), in[1].dtype());
  return broadcast_to(in[1], shape);
}

Tensor range_tensor(const OpInputs& in) {
  const double start = in.number(0);
  const double limit = in.number(1);
  const double delta = in.number(2);
  const double steps = (limit - start) / delta;
  if (steps < 0) throw invalid_argument("delta is {}, expected it to lead from {} to {}", delta, start, limit);
  if (in[0].dtype() != DType::int32 || !(steps <= kMaxHostElements)) {
    return in.backend.arange(start, limit, delta, in[0].dtype());
  }
  std::vector<int> values;
  for (int i = 0; i < steps; ++i) values.push_back(static_cast<int>(start + i * delta));
  return in.constant(HostTensor::list(values));
}

void add_splitting_ops(OpTable& table) {
  const auto counted_by = [](std::string_view name) {
    return [name](const NodeDef& node) { return count_attr(node.attrs, name); };
  };
  table.add("ConcatV2", {2, Arity::kMany},
            [](OpInputs& in) { return concat(in.range(0, in.size() - 1), in.integer(in.size() - 1)); });
  table.add("Concat", {2, Arity::kMany}, [](OpInputs& in) { return concat(in.range(1, in.size()), in.integer(0)); });
  table.add_with_attrs("Pack", {1, Arity::kMany}, [](const Attrs& attrs) -> Op {
    return [axis = attrs.get("axis", 0)](OpInputs& in) { return stack(in.all(), axis); };
  });
  table
      .add_with_attrs("Unpack", 1,
                      [](const Attrs& attrs) -> Op {
                        return [axis = attrs.get("axis", 0), count = attrs.get<int>("num")](OpInputs& in) {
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
                        return [count = attrs.get<int>("num_split")](OpInputs& in) {
                          return split(in[1], count, in.integer(0));
                        };
                      })
      .count_outputs = counted_by("num_split");
  table
      .add_with_attrs("SplitV", 3,
                      [](const Attrs& attrs) -> Op {
                        return [count = attrs.get<int>("num_split")](OpInputs& in) {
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
  table.add("Range", 3, range_tensor);
  table.add("LinSpace", 3, [](OpInputs& in) { return in.backend.linspace(in.number(0), in.number(1), in.integer(2)); });
  table.add("Reshape", 2, [](OpInputs& in) { return reshape(in[0], in.ints(1)); });
  table.add("ExpandDims", 2, [](OpInputs& in) { return expand_dims(in[0], in.integer(1)); });
  table.add_with_attrs("Squeeze", 1, [](const Attrs& attrs) -> Op {
    return [axes = attrs.get("squeeze_dims", attrs.get("axis", std::vector<int>{}))](OpInputs& in) {
      return squeeze(in[0], axes);
    };
  });
  table.add("Transpose", 2, [](OpInputs& in) { return transpose(in[0], in.ints(1, in[0].rank())); });
  table.add("BroadcastTo", 2, [](OpInputs& in) { return broadcast_to(in[0], in.ints(1)); });
  table.add("Tile", 2, [](OpInputs& in) { return tile(in[0], in.ints(1)); });
  table.add("ReverseV2", 2, [](OpInputs& in) { return reverse(in[0], in.ints(1)); });
  table.add("Reverse", 2, [](OpInputs& in) {
    std::vector<int> axes;
    const std::vector<int>& flags = host_values(in[1]).ints;
    for (int axis = 0; axis < std::ssize(flags); ++axis) {
      if (flags[axis] != 0) axes.push_back(axis);
    }
    return reverse(in[0], axes);
  });
  table.add("Slice", 3, [](OpInputs& in) { return slice(in[0], in.ints(1), in.ints(2)); });
  table.add_with_attrs("StridedSlice", 4, strided_slice_op);
  table.add("Pad", 2, [](OpInputs& in) { return pad(in[0], in.paddings(1)); });
  table.add("PadV2", 3, [](OpInputs& in) { return pad(in[0], in.paddings(1), in.number(2)); });
  table.add_with_attrs("MirrorPad", 2, mirror_pad_op);
  for (const auto& [name, move] : {std::pair{"DepthToSpace", &depth_to_space}, {"SpaceToDepth", &space_to_depth}}) {
    table.add_with_attrs(name, 1, [move = move](const Attrs& attrs) -> Op {
      return [move, size = attrs.get<int>("block_size"), format = data_format_attr(attrs)](OpInputs& in) {
        return move(in[0], size, format);
      };
    });
  }
  table.add("SpaceToBatchND", 3, [](OpInputs& in) { return space_to_batch(in[0], in.ints(1), in.paddings(2)); });
  table.add("BatchToSpaceND", 3, [](OpInputs& in) { return batch_to_space(in[0], in.ints(1), in.paddings(2)); });
  table.add("Roll", 3, [](OpInputs& in) { return roll(in[0], in.ints(1), in.ints(2)); });
}

}  // namespace fragflow
