#include <algorithm>
#include <numeric>

#include "runtime/formats/keras/layers/operations.h"
#include "runtime/ops/shaping.h"

// Operations that move values, and those that make tensors from shapes.

namespace fragflow {
namespace {

Flows flows_of_tensors(const Tensors& tensors) {
  Flows flows;
  for (const Tensor& tensor : tensors) flows.push_back({tensor});
  return flows;
}

Flows lower_expand_dims(const OperationCall& c) {
  Tensor x = c.tensor(0);
  std::vector<int> axes = c.integers(1);
  const int rank = x.rank() + static_cast<int>(axes.size());
  for (int& axis : axes) axis = normalize_axis("axis", axis, rank);
  std::ranges::sort(axes);
  for (const int axis : axes) x = expand_dims(x, axis);
  return x;
}

Flows lower_moveaxis(const OperationCall& c) {
  const Tensor x = c.tensor(0);
  const std::vector<int> from = c.integers(1);
  const std::vector<int> to = c.integers(2);
  if (from.size() != to.size()) c.refuse(2, "as many axes as the source has");
  std::vector<int> perm(x.rank(), -1);
  std::vector<int> others = axes_from(0, x);
  for (std::size_t i = 0; i < from.size(); ++i) {
    std::erase(others,
               perm[normalize_axis("destination", to[i], x.rank())] = normalize_axis("source", from[i], x.rank()));
  }
  if (std::ssize(others) != std::ranges::count(perm, -1)) c.refuse(2, "different axes");
  for (const int axis : others) *std::ranges::find(perm, -1) = axis;
  return transpose(x, perm);
}

Flows join_operands(const Flows& parts, int axis) {
  const Tensor y = concat(promoted(parts), axis);
  if (y.rank() != 1 || std::ranges::all_of(parts, [](const Flow& part) { return part.elements.empty(); }) ||
      !is_known(y.shape()) || y.elements() > kMaxRank) {
    return y;
  }
  Flows elements;
  for (const Flow& part : parts) {
    for (const Tensor& element : elements_of(part)) elements.push_back({element});
  }
  return stack_flows(elements, 0);
}

/// A list has the sizes of the parts in TensorFlow, and the places of the cuts in Keras.
Flows lower_split_operation(const OperationCall& c) {
  const Tensor x = c.tensor(0);
  const int axis = normalize_axis("axis", c.integer(2, 0), x.rank());
  c.find(3);
  if (c.argument(1).is_number()) return flows_of_tensors(split(x, c.integer(1), axis));
  const std::vector<int> given = c.integers(1);
  if (c.is_tensorflow) return flows_of_tensors(split_sizes(x, given, axis));
  Flows parts;
  for (std::size_t i = 0; i <= given.size(); ++i) {
    StridedSliceOptions part{
        .begin = std::vector(axis + 1, 0), .end = std::vector(axis + 1, 0), .end_mask = (1 << axis) - 1};
    if (i > 0) part.begin[axis] = given[i - 1];
    if (i < given.size()) part.end[axis] = given[i];
    if (i == given.size()) part.end_mask |= 1 << axis;
    parts.push_back({strided_slice(x, part)});
  }
  return parts;
}

Flows lower_pad_operation(const OperationCall& c) {
  const Tensor x = c.tensor(0);
  const std::vector<int> given = c.integers(2);
  if (given.size() != 1 && given.size() != 2 && std::ssize(given) != 2 * std::ptrdiff_t{x.rank()})
    c.refuse(2, "a pair for each axis");
  Paddings paddings(x.rank());
  for (std::size_t i = 0; i < 2 * paddings.size(); ++i) paddings[i / 2][i % 2] = given[i % given.size()];
  const std::string mode = c.choice(3, {"constant", "reflect", "symmetric"});
  const double value = c.number(1, 0);
  if (mode == "constant") return pad(x, paddings, value);
  return mirror_pad(x, paddings, mode == "reflect" ? MirrorMode::reflect : MirrorMode::symmetric);
}

Flows lower_tile_operation(const OperationCall& c) {
  Tensor x = c.tensor(0);
  Lengths times = c.lengths(1);
  while (x.rank() < std::ssize(times)) x = expand_dims(x, 0);
  times.insert(times.begin(), x.rank() - times.size(), 1);
  // One axis at a time, as copies along a new axis before it, so that a count may be unknown.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (times[axis].known() != kUnknownLength) continue;
    Lengths lengths = lengths_of(x);
    Lengths copies = lengths;
    copies.insert(copies.begin() + axis, times[axis]);
    lengths[axis] = lengths[axis] * times[axis];
    x = reshape_to(expand_to(expand_dims(x, axis), copies), lengths);
    times[axis] = 1;
  }
  std::vector<int> counts;
  for (const Length& count : times) counts.push_back(count.known());
  return tile(x, counts);
}

Flows lower_roll_operation(const OperationCall& c) {
  const Tensor x = c.tensor(0);
  if (!c.has(2)) return reshape_to(roll(flattened(x), {c.integer(1)}, {0}), lengths_of(x));
  std::vector<int> shifts = c.integers(1);
  if (shifts.size() == 1) shifts.resize(c.integers(2).size(), int{shifts[0]});
  return roll(x, shifts, c.integers(2));
}

Tensor filled_with(const OperationCall& c, const Lengths& lengths, int value, DType dtype) {
  return expand_to(cast(c.constant(HostTensor::scalar(value)), dtype), lengths);
}

Flows lower_range_operation(const OperationCall& c) {
  const Tensor start = c.has(1) ? c.tensor(0) : c.constant(HostTensor::scalar(0));
  const Tensor step = c.has(2) ? c.tensor(2) : c.constant(HostTensor::scalar(1));
  const Tensors in = promoted({{start}, {c.tensor(c.has(1) ? 1 : 0)}, {step}});
  const Tensor count = maximum(cast(-floor_divide(in[0] - in[1], in[2]), DType::int32), 0);
  return cast(cast(c.positions(as_lengths({count}).at(0)), in[0].dtype()) * in[2] + in[0], c.dtype(3, in[0].dtype()));
}

void add_creating_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("shape", "input out_type", [](C c) {
    c.dtype(1, DType::int32);
    return shape_vector(c.tensor(0));
  });
  table.add("Size size", "x out_type", [](C c) {
    const Lengths lengths = lengths_of(c.tensor(0));
    return cast(std::accumulate(lengths.begin(), lengths.end(), Length{1}, std::multiplies{}).tensor(c.tensor(0)),
                c.dtype(1, DType::int32));
  });
  table.add("ZerosLike zeros_like", "x dtype",
            [](C c) { return cast(zeros_like(c.tensor(0)), c.dtype(1, c.tensor(0).dtype())); });
  table.add("OnesLike ones_like", "x dtype",
            [](C c) { return cast(ones_like(c.tensor(0)), c.dtype(1, c.tensor(0).dtype())); });
  table.add("FullLike", "x fill_value dtype",
            [](C c) { return expand_to(cast(c.tensor(1), c.dtype(2, c.tensor(0).dtype())), lengths_of(c.tensor(0))); });
  table.add("zeros", "shape dtype", [](C c) { return filled_with(c, c.lengths(0), 0, c.dtype(1, DType::float32)); });
  table.add("ones", "shape dtype", [](C c) { return filled_with(c, c.lengths(0), 1, c.dtype(1, DType::float32)); });
  table.add("fill", "dims value", [](C c) { return expand_to(c.tensor(1), c.lengths(0)); });
  table.add("Arange range", "start stop|limit step|delta dtype", lower_range_operation);
}

}  // namespace

void add_shaping_operations(OperationTable& table) {
  using C = const OperationCall&;
  table.add("Reshape reshape", "x newshape|shape", [](C c) { return reshape_by_lengths(c.tensor(0), c.lengths(1)); });
  table.add("Ravel", "x", [](C c) { return flattened(c.tensor(0)); });
  table.add("ExpandDims expand_dims", "x axis", lower_expand_dims);
  table.add("Squeeze squeeze", "x axis",
            [](C c) { return squeeze(c.tensor(0), c.has(1) ? c.integers(1) : std::vector<int>{}); });
  table.add("Transpose transpose", "x axes|perm conjugate", [](C c) {
    c.flag(2);
    return transpose(c.tensor(0), c.has(1) ? c.integers(1) : std::vector<int>{});
  });
  table.add("matrix_transpose", "a", [](C c) { return with_axis_moved(c.tensor(0), -1, -2); });
  table.add("Moveaxis", "x source destination", lower_moveaxis);
  table.add("Swapaxes", "x axis1 axis2", [](C c) {
    Shape perm = axes_from(0, c.tensor(0));
    std::swap(perm[c.integer(1)], perm[c.integer(2)]);
    return transpose(c.tensor(0), perm.dims());
  });
  table.add("Flip reverse", "x axis",
            [](C c) { return reverse(c.tensor(0), c.has(1) ? c.integers(1) : axes_from(0, c.tensor(0))); });
  table.add("Roll roll", "x shift axis", lower_roll_operation);
  table.add("BroadcastTo broadcast_to", "x shape", [](C c) { return expand_to(c.tensor(0), c.lengths(1)); });
  table.add("Tile tile", "x repeats|multiples", lower_tile_operation);
  table.add("Pad pad", "x constant_values pad_width|paddings mode", lower_pad_operation);

  table.add("Stack stack", "x axis", [](C c) { return stack_flows(c.list(0), c.integer(1, 0)); });
  table.add("Concatenate concat", "xs axis", [](C c) { return join_operands(c.list(0), c.integer(1, 0)); });
  table.add("Hstack", "xs", [](C c) { return join_operands(c.list(0), c.list(0)[0].values.rank() == 1 ? 0 : 1); });
  table.add("Vstack", "xs", [](C c) {
    return c.list(0)[0].values.rank() == 1 ? stack_flows(c.list(0), 0) : join_operands(c.list(0), 0);
  });
  table.add("Append", "x1 x2 axis", [](C c) {
    const auto part = [&](int place) { return Flow{c.has(2) ? c.tensor(place) : flattened(c.tensor(place))}; };
    return join_operands({part(0), part(1)}, c.integer(2, 0));
  });
  table.add("Split split", "x indices_or_sections|num_or_size_splits axis num", lower_split_operation);
  table.add("Unstack unstack", "x num axis", [](C c) {
    const Flow x = c.flow(c.argument(0));
    const int axis = normalize_axis("axis", c.integer(2, 0), x.values.rank());
    Lengths lengths = lengths_of(x.values);
    if (c.has(1)) lengths[axis] = c.integer(1);
    return flows_of_tensors(x.elements.empty() ? unstack(c.has(1) ? reshape_to(x.values, lengths) : x.values, axis)
                                               : x.elements);
  });
  add_creating_operations(table);
}

}  // namespace fragflow
