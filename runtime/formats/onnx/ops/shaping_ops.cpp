#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "fragflow/indexing.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/common/rearranging.h"
#include "runtime/formats/onnx/ops/operands.h"
#include "runtime/ops/moving.h"

// Ops that make, measure and rearrange tensors.

namespace fragflow {
namespace {

/// The axes that `count` entries of another list are about, counted from the front. By default they are the first ones.
std::vector<int> listed_onnx_axes(const std::optional<std::vector<int>>& listed, std::size_t count, int rank) {
  std::vector<int> axes = listed ? *listed : numbers_below(static_cast<int>(count));
  if (axes.size() != count) throw invalid_argument("axes is {}, expected {} entries", Shape{axes}, count);
  std::vector<bool> is_taken(rank);
  for (int& axis : axes) {
    axis = normalize_axis("an entry of axes", axis, rank);
    if (is_taken[axis]) throw invalid_argument("axes has {} twice, expected each axis once", axis);
    is_taken[axis] = true;
  }
  return axes;
}

OnnxOp onnx_shape(const OnnxNode& node) {
  return
      [start = node.get<std::int64_t>("start", 0), end = node.get<std::int64_t>("end", kMaxRank)](const OpInputs& in) {
        const std::int64_t rank = in[0].rank();
        const auto bound = [&](std::int64_t at) {
          return static_cast<int>(std::clamp<std::int64_t>(at < 0 ? at + rank : at, 0, rank));
        };
        return in.constant(
            HostTensor::list(axes_of(in[0].shape(), bound(start), std::max(bound(start), bound(end))).dims()));
      };
}

OnnxOp onnx_reshape(const OnnxNode& node) {
  return [list = OnnxList{node, "shape", 1}, allows_zero = node.get("allowzero", false)](const OpInputs& in) {
    Shape shape = list.get(in);
    for (int axis = 0; axis < shape.rank() && !allows_zero; ++axis) {
      if (shape[axis] != 0) continue;
      if (axis >= in[0].rank()) {
        throw invalid_argument("shape is {}, whose 0 on axis {} copies no length of data {}", shape, axis,
                               in[0].shape());
      }
      shape[axis] = in[0].shape()[axis];
    }
    return shape == in[0].shape() ? in[0] : reshape(in[0], shape);
  };
}

OnnxOp onnx_flatten(const OnnxNode& node) {
  return [axis = node.get("axis", 1)](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const int first = axis == shape.rank() ? axis : normalize_axis("axis", axis, shape.rank());
    return reshape(in[0], {span_of(shape, 0, first), span_of(shape, first, shape.rank())});
  };
}

OnnxOp onnx_unsqueeze(const OnnxNode& node) {
  return [list = OnnxList{node, "axes", 1}](const OpInputs& in) {
    const std::vector<int> listed = list.get(in);
    std::vector<int> axes = listed_onnx_axes(listed, listed.size(), in[0].rank() + static_cast<int>(listed.size()));
    std::ranges::sort(axes);
    std::vector<int> lengths = in[0].shape().dims();
    for (const int axis : axes) lengths.insert(lengths.begin() + axis, 1);
    return reshape(in[0], lengths);
  };
}

/// Exports join empty tensors of any shape to others.
OnnxOp onnx_concat(const OnnxNode& node) {
  return [axis = node.opset < 4 ? node.get("axis", 1) : node.get<int>("axis")](const OpInputs& in) {
    Tensors parts;
    for (int i = 0; i < in.size(); ++i) {
      if (in[i].elements() > 0) parts.push_back(in[i]);
    }
    if (parts.size() != 1) return concat(parts.empty() ? in.tensors : parts, axis);
    normalize_axis("axis", axis, parts[0].rank());
    return parts[0];
  };
}

OnnxOp onnx_split(const OnnxNode& node) {
  const int count = node.outputs();
  if (count == 0 || node.get("num_outputs", count) != count) {
    throw invalid_argument("the node has {} outputs, expected at least one, and as many as num_outputs", count);
  }
  return [count, list = OnnxList{node, "split", 1}, axis = node.get("axis", 0),
          may_be_uneven = node.has("num_outputs")](const OpInputs& in) {
    std::vector<int> sizes = list.find(in).value_or(std::vector<int>{});
    if (sizes.empty()) {
      if (!may_be_uneven) return split(in[0], count, axis);
      const int length = in[0].shape()[normalize_axis("axis", axis, in[0].rank())];
      for (int rest = length; std::ssize(sizes) < count; rest -= sizes.back()) {
        sizes.push_back(std::min(ceil_div(length, count), rest));
      }
    }
    if (std::ssize(sizes) != count || std::ranges::min(sizes) < 0) {
      throw invalid_argument("split is {}, expected a length for each of {} outputs", Shape{sizes}, count);
    }
    return split_sizes(in[0], sizes, axis);
  };
}

OnnxOp onnx_slice(const OnnxNode& node) {
  return [start_list = OnnxList{node, "starts", 1, true}, end_list = OnnxList{node, "ends", 2, true},
          axis_list = OnnxList{node, "axes", 3}](const OpInputs& in) {
    const Shape& shape = in[0].shape();
    const std::vector<int> starts = start_list.get(in);
    const std::vector<int> ends = end_list.get(in);
    const std::vector<int> steps = in.has(4) ? in.ints(4) : std::vector<int>(starts.size(), 1);
    if (ends.size() != starts.size() || steps.size() != starts.size()) {
      throw invalid_argument("starts, ends and steps have lengths {}, {} and {}, expected one length", starts.size(),
                             ends.size(), steps.size());
    }
    StridedSliceOptions options{std::vector<int>(shape.rank()), shape.dims(), std::vector<int>(shape.rank(), 1)};
    for (std::size_t i = 0; const int axis : listed_onnx_axes(axis_list.find(in), starts.size(), shape.rank())) {
      // Unlike in Python, a backward slice from before the start takes the first element.
      options.begin[axis] = std::max(starts[i], -shape[axis]);
      options.end[axis] = ends[i];
      // As in ONNX Runtime, the greatest integer means the end in either direction.
      if (ends[i] == std::numeric_limits<int>::max()) options.end_mask |= 1 << axis;
      options.strides[axis] = steps[i++];
    }
    return strided_slice(in[0], options);
  };
}

Tensor cropped_by_negative(const Tensor& x, const Paddings& paddings) {
  std::vector<int> begin;
  std::vector<int> size;
  for (int axis = 0; const auto& [before, after] : paddings) {
    const std::int64_t rest = std::int64_t{x.shape()[axis]} + std::min(before, 0) + std::min(after, 0);
    if (rest < 0) {
      throw invalid_argument("pads has {} and {} on axis {} of {}, expected some length left", before, after, axis,
                             x.shape());
    }
    begin.push_back(-std::min(before, 0));
    size.push_back(static_cast<int>(rest));
    ++axis;
  }
  return size == x.shape().dims() ? x : slice(x, begin, size);
}

Paddings positive_paddings(Paddings paddings) {
  for (auto& sides : paddings) sides = {std::max(sides[0], 0), std::max(sides[1], 0)};
  return paddings;
}

Tensor padded_or_cropped(const Tensor& x, const Paddings& paddings, double value) {
  const Paddings added = positive_paddings(paddings);
  return cropped_by_negative(added == Paddings(added.size()) ? x : pad(x, added, value), paddings);
}

/// Pads with the tensor's own values. A border that one mirror image does not give is gathered.
Tensor padded_with_itself(const OpInputs& in, Tensor x, const Paddings& paddings, std::string_view mode) {
  Paddings mirrored(paddings.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = paddings[axis];
    const int length = x.shape()[axis];
    if (length == 0 && (before > 0 || after > 0)) {
      throw invalid_argument("axis {} of {} is empty, expected values for the mode {}", axis, x.shape(), mode);
    }
    if (std::max(before, after) <= (mode == "reflect" ? std::max(length - 1, 0) : mode == "edge" ? 1 : 0)) {
      mirrored[axis] = paddings[axis];
      continue;
    }
    const Tensor at = in.positions(checked_length("a padded length", std::int64_t{before} + length + after)) - before;
    const Tensor source = mode == "wrap"   ? mod(at, length)
                          : mode == "edge" ? clip(at, 0, length - 1)
                                           : length - 1 - abs(mod(at, std::max(2.0 * length - 2, 1.0)) - (length - 1));
    x = gather(x, source, {.axis = axis});
  }
  if (mirrored == Paddings(mirrored.size())) return x;
  return mirror_pad(x, mirrored, mode == "reflect" ? MirrorMode::reflect : MirrorMode::symmetric);
}

OnnxOp onnx_pad(const OnnxNode& node) {
  return [mode = std::string{node.choice("mode", {"constant", "reflect", "edge", "wrap"})},
          list = OnnxList{node, "pads", 1}, fallback = node.get("value", 0.0F)](const OpInputs& in) {
    const int rank = in[0].rank();
    const std::vector<int> listed = in.has(3) ? in.ints(3) : numbers_below(rank);
    const std::vector<int> pads = list.get(in);
    if (pads.size() != 2 * listed.size()) {
      throw invalid_argument("pads is {}, expected two entries for each of {} axes", Shape{pads}, listed.size());
    }
    Paddings paddings(rank);
    for (std::size_t i = 0; const int axis : listed_onnx_axes(listed, listed.size(), rank)) {
      paddings[axis] = {pads[i], pads[i + listed.size()]};
      ++i;
    }
    if (mode != "constant") {
      return padded_with_itself(in, cropped_by_negative(in[0], paddings), positive_paddings(paddings), mode);
    }
    return padded_or_cropped(in[0], paddings, in.has(2) && in[2].elements() > 0 ? in.number(2) : fallback);
  };
}

/// An odd pixel is cut from, or added to, the end.
OnnxOp onnx_center_crop_pad(const OnnxNode& node) {
  return [listed = node.find<std::vector<int>>("axes")](const OpInputs& in) {
    const std::vector<int> lengths = in.ints(1, listed ? static_cast<int>(listed->size()) : in[0].rank());
    Paddings paddings(in[0].rank());
    for (std::size_t i = 0; const int axis : listed_onnx_axes(listed, lengths.size(), in[0].rank())) {
      expect_at_least("an entry of shape", lengths[i], 0);
      const int added = lengths[i++] - in[0].shape()[axis];
      paddings[axis] = {added / 2, added - added / 2};
    }
    return padded_or_cropped(in[0], paddings, 0);
  };
}

Shape onnx_shape_input(const OpInputs& in, int index) {
  Shape shape = in[index].elements() == 0 ? std::vector<int>{} : in.ints(index);
  check_shape("the shape", shape);
  return shape;
}

Tensor onnx_expand(const OpInputs& in) {
  const Shape shape = broadcast_shapes(in[0].shape(), onnx_shape_input(in, 1));
  return shape == in[0].shape() ? in[0] : broadcast_to(in[0], shape);
}

OnnxTensorAttr onnx_fill_value(const OnnxNode& node) {
  return node.get("value", OnnxTensorAttr{OnnxType::float32, HostTensor::scalar(0.0F)});
}

OnnxOp onnx_constant_of_shape(const OnnxNode& node) {
  HostTensor value = onnx_fill_value(node).values;
  if (value.shape.elements() != 1) throw invalid_argument("value has shape {}, expected one element", value.shape);
  value.shape = {};
  return [value](const OpInputs& in) {
    const Shape shape = onnx_shape_input(in, 0);
    if (shape.elements() > kMaxHostElements) return in.backend.full(shape, value.at(0), value.dtype);
    return broadcast_to(in.constant(value), shape);
  };
}

OnnxOp onnx_range(const OnnxNode& node) {
  node.ignore({"stash_type"});
  return [](const OpInputs& in) {
    const double start = in.number(0);
    const double limit = in.number(1);
    const double delta = in.number(2);
    const double count = std::max(std::ceil((limit - start) / delta), 0.0);
    if (in[0].dtype() != DType::int32 || delta == 0 || !(count <= kMaxHostElements)) {
      return in.backend.arange(start, limit, delta, in[0].dtype());
    }
    std::vector<int> values(static_cast<std::size_t>(count));
    for (int i = 0; i < std::ssize(values); ++i) values[i] = static_cast<int>(start + i * delta);
    return in.constant(HostTensor::list(values));
  };
}

/// For each cell of the first input's matrices, the diagonal that it lies on: 0 is the main one, and 1 is above it.
Tensor onnx_diagonals(const OpInputs& in) {
  const Shape& shape = in[0].shape();
  expect_min_rank("the input", shape, 2);
  return in.positions(shape[-1]) - expand_dims(in.positions(shape[-2]), 1);
}

void add_onnx_makers(OnnxTable& table) {
  table.add_with_attrs("Shape", 1, onnx_shape).gives({OnnxType::int64});
  table
      .add("Size", 1,
           [](const OpInputs& in) { return in.constant(HostTensor::scalar(static_cast<int>(in[0].elements()))); })
      .gives({OnnxType::int64});
  table.add_with_attrs("Range", 3, onnx_range);
  table.add_with_attrs("ConstantOfShape", 1, onnx_constant_of_shape).typed_by([](const OnnxNode& node) {
    return std::vector{onnx_fill_value(node).type};
  });
  const auto eye = [](const OnnxNode& node) -> OnnxOp {
    return [k = node.get("k", 0), dtype = dtype_of(node.get("dtype", node.type(0)))](const OpInputs& in) {
      expect_rank("the input", in[0].shape(), 2);
      return cast(onnx_diagonals(in) == k, dtype);
    };
  };
  table.add_with_attrs("EyeLike", 1, eye).typed_by([](const OnnxNode& node) {
    return std::vector{node.get("dtype", node.type(0))};
  });
  table.add_with_attrs("Trilu", {1, 2}, [](const OnnxNode& node) -> OnnxOp {
    return [is_upper = node.get("upper", true)](const OpInputs& in) {
      const Operand k = in.has(1) ? Operand{reshape(in[1], {})} : 0;
      return where(is_upper ? onnx_diagonals(in) >= k : onnx_diagonals(in) <= k, in[0], 0);
    };
  });
}

/// In the mode CRD, the channels of one block are neighbours.
OnnxOp onnx_block_move(bool to_space, const OnnxNode& node) {
  const int block = node.get<int>("blocksize");
  expect_at_least("blocksize", block, 1);
  return [=, is_crd = to_space && node.choice("mode", {"DCR", "CRD"}) == "CRD"](const OpInputs& in) {
    expect_rank("the input", in[0].shape(), 4);
    const Tensor x = transpose(in[0], {0, 2, 3, 1});
    const Shape& shape = x.shape();
    // A depth that does not divide gets the error of `depth_to_space`.
    if (!is_crd || shape[3] % (std::int64_t{block} * block) != 0) {
      return transpose(to_space ? depth_to_space(x, block) : space_to_depth(x, block), {0, 3, 1, 2});
    }
    const auto scaled = [&](int length) { return checked_length("a side", std::int64_t{length} * block); };
    const int depth = shape[3] / block / block;
    const Tensor moved = transpose(reshape(x, {shape[0], shape[1], shape[2], depth, block, block}), {0, 1, 4, 2, 5, 3});
    return transpose(reshape(moved, {shape[0], scaled(shape[1]), scaled(shape[2]), depth}), {0, 3, 1, 2});
  };
}

OnnxOp onnx_reverse_sequence(const OnnxNode& node) {
  const int batch = node.get("batch_axis", 1);
  const int time = node.get("time_axis", 0);
  if (std::min(batch, time) != 0 || std::max(batch, time) != 1) {
    throw invalid_argument("batch_axis and time_axis are {} and {}, expected 0 and 1 in either order", batch, time);
  }
  return [batch, time](const OpInputs& in) { return reversed_sequences(in, batch, time); };
}

}  // namespace

void add_shaping_ops(OnnxTable& table) {
  add_onnx_makers(table);
  table.add_with_attrs("Reshape", {1, 2}, onnx_reshape);
  table.add_with_attrs("Flatten", 1, onnx_flatten);
  table.add_with_attrs("Squeeze", {1, 2}, [](const OnnxNode& node) -> OnnxOp {
    return [list = OnnxList{node, "axes", 1}](const OpInputs& in) {
      return squeeze(in[0], list.find(in).value_or(std::vector<int>{}));
    };
  });
  table.add_with_attrs("Unsqueeze", {1, 2}, onnx_unsqueeze);
  table.add_with_attrs("Transpose", 1, [](const OnnxNode& node) -> OnnxOp {
    return [perm = node.get("perm", std::vector<int>{})](const OpInputs& in) { return transpose(in[0], perm); };
  });
  table.add_with_attrs("Concat", {1, Arity::kMany}, onnx_concat);
  table.add_with_attrs("Split", {1, 2}, onnx_split);
  table.add_with_attrs("Slice", {1, 5}, onnx_slice);
  table.add_with_attrs("Pad", {1, 4}, onnx_pad);
  table.add_with_attrs("CenterCropPad", 2, onnx_center_crop_pad);
  table.add("Expand", 2, onnx_expand);
  table.add("Tile", 2, [](const OpInputs& in) { return tile(in[0], in.ints(1, in[0].rank())); });
  table.add_with_attrs("DepthToSpace", 1, std::bind_front(onnx_block_move, true));
  table.add_with_attrs("SpaceToDepth", 1, std::bind_front(onnx_block_move, false));
  table.add_with_attrs("ReverseSequence", 2, onnx_reverse_sequence);
}

}  // namespace fragflow
