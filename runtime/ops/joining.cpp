#include "runtime/ops/joining.h"

#include <algorithm>
#include <utility>

#include "programs/concat.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// The shape that all tensors share. Throws unless there is one, apart from their lengths on `free_axis`.
Shape joinable_shape(const Tensors& tensors, std::optional<int> free_axis) {
  const DType dtype = tensors.front().dtype();
  Shape expected = tensors.front().shape();
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (free_axis && tensor.rank() == expected.rank()) expected[*free_axis] = tensor.shape()[*free_axis];
    if (!shapes_match(tensor.shape(), expected) || tensor.dtype() != dtype) {
      throw invalid_argument("tensor {} is {} {}, expected {} {} to go with tensor 0", i, tensor.dtype(),
                             tensor.shape(), dtype, expected);
    }
    expected = common_shape(expected, tensor.shape());
  }
  return expected;
}

// Joins tensors that have the shapes of `ConcatProgram`'s views, a few at a time.
Tensor join_in_rounds(Tensors parts, int axis, int block) {
  while (parts.size() > 1) {
    Tensors joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min<std::ptrdiff_t>(ConcatProgram::kMaxInputs, parts.end() - first);
      const Tensors group(std::make_move_iterator(first), std::make_move_iterator(last));
      std::vector<Shape> views;
      for (const Tensor& part : group) views.push_back(part.shape());
      const Tensor& head = group.front();
      joined.push_back(group.size() == 1 ? head : run(ConcatProgram{views, axis, head.dtype(), block}, group));
      first = last;
    }
    parts = std::move(joined);
  }
  return parts.front();
}

Tensor join_on_host(const Tensors& tensors, int outer, const TensorType& result) {
  HostTensor joined{.dtype = result.dtype, .shape = result.shape};
  for (int row = 0; row < outer; ++row) {
    const auto append_row = [&](auto& to, const auto& from) {
      const std::ptrdiff_t length = std::ssize(from) / outer;
      to.insert(to.end(), from.begin() + row * length, from.begin() + (row + 1) * length);
    };
    for (const Tensor& tensor : tensors) {
      append_row(joined.floats, host_values(tensor).floats);
      append_row(joined.ints, host_values(tensor).ints);
    }
  }
  return host_tensor(std::move(joined), tensors.front());
}

TensorType concat_type(const Tensors& tensors, const JoinAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, tensors.front().rank());
  Shape shape = joinable_shape(tensors, axis);
  std::int64_t length = 0;
  int least = 0;
  for (const Tensor& tensor : tensors) {
    length += tensor.shape()[axis];
    least = std::min(least, tensor.shape()[axis]);
  }
  shape[axis] = derived_length("the joined length", least, length);
  expect_lengths("the output", shape);
  return {tensors.front().dtype(), shape};
}

Tensor concat_kernel(const Tensors& tensors, const TensorType& result, const JoinAttrs& attrs) {
  const Tensor& first = tensors.front();
  const Shape& shape = result.shape;
  if (shape.elements() == 0) return view_as(first, shape);
  if (first.dtype() == DType::complex64) checked_length("the number of floats", 2 * shape.elements());

  const int axis = normalize_axis("axis", attrs.axis, shape.rank());
  const int outer = span_of(shape, 0, axis);
  if (std::ranges::all_of(tensors, [&](const Tensor& tensor) { return stays_on_host(tensor, shape); })) {
    return join_on_host(tensors, outer, result);
  }
  const Shape inner = word_rows(shape, first.dtype(), axis + 1);
  const bool along_lanes = inner[1] == 1;
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    const int part = tensor.shape()[axis];
    if (part == 0) continue;
    parts.push_back(
        view_as(as_words(tensor), along_lanes ? Shape{1, outer, part} : Shape{outer, part * inner[0], inner[1]}));
  }
  return from_words(join_in_rounds(std::move(parts), along_lanes ? 2 : 1, copy_block(tuning_of(first), shape)),
                    first.dtype(), shape);
}

Tensor concat_gradient(const Backprop& g) {
  const int axis = g.attrs<JoinAttrs>().axis;
  // Only the offsets are shared. A shared split of `dy` would also draw the parts for inputs that need no gradient.
  if (g.shared.empty()) {
    std::vector<int> begins{0};
    for (int i = 0; i < g.count("tensors"); ++i) begins.push_back(begins.back() + g.shape("tensors", i)[axis]);
    g.shared = {host_tensor(HostTensor::list(std::move(begins)), g.dy)};
  }
  return slice_axis(g.dy, axis, host_values(g.shared[0]).ints[g.index], g.shape("tensors", g.index)[axis]);
}

TensorType pack_type(const Tensors& tensors, const JoinAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, tensors.front().rank() + 1);
  const Shape item = joinable_shape(tensors, std::nullopt);
  const Shape shape = join_shapes({axes_of(item, 0, axis), {static_cast<int>(tensors.size())}, axes_of(item, axis)});
  expect_lengths("the output", shape);
  return {tensors.front().dtype(), shape};
}

Tensor pack_kernel(const Tensors& tensors, const TensorType& result, const JoinAttrs& attrs) {
  Tensors expanded;
  for (const Tensor& tensor : tensors) expanded.push_back(view_as(tensor, with_length(result.shape, attrs.axis, 1)));
  return concat_kernel(expanded, result, attrs);
}

Tensor pack_gradient(const Backprop& g) {
  const int axis = g.attrs<JoinAttrs>().axis;
  return squeeze(slice_axis(g.dy, axis, g.index, 1), {axis});
}

void expect_few_parts(int count) {
  constexpr int kMaxParts = 1 << 20;
  if (count > kMaxParts) throw resource_exhausted("{} parts are past the limit of {}", count, kMaxParts);
}

std::vector<int> part_lengths(int length, const SplitAttrs& attrs) {
  const bool is_open = length == kUnknownLength;
  if (attrs.count) {
    const int count = *attrs.count;
    if (count < 1 || (!is_open && length % count != 0)) {
      throw invalid_argument("numOrSizeSplits is {}, expected a divisor of the length {}", count, length);
    }
    expect_few_parts(count);
    std::vector<int> equal_parts(count, is_open ? length : length / count);
    return equal_parts;
  }
  std::vector<int> sizes = attrs.sizes;
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  if (open != sizes.end()) *open = 0;
  std::int64_t rest = length;
  for (const int size : sizes) rest -= size;
  const bool adds_up = is_open || rest == 0 || (rest > 0 && open != sizes.end());
  if (sizes.empty() || *std::min_element(sizes.begin(), sizes.end()) < 0 || !adds_up) {
    throw invalid_argument("numOrSizeSplits is {}, expected lengths that add up to {}, with at most one -1",
                           Shape{attrs.sizes}, length);
  }
  if (open != sizes.end()) *open = derived_length("the rest", length, rest);
  return sizes;
}

TensorTypes split_types(const Tensor& x, const SplitAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  TensorTypes types;
  for (const int length : part_lengths(x.shape()[axis], attrs)) {
    types.push_back({x.dtype(), with_length(x.shape(), axis, length)});
  }
  return types;
}

TensorTypes unpack_types(const Tensor& x, const JoinAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  const int count = x.shape()[axis];
  if (count == kUnknownLength) {
    throw invalid_argument("value has shape {}, expected a known length on axis {}", x.shape(), axis);
  }
  expect_few_parts(count);
  TensorTypes types(count, {x.dtype(), join_shapes({axes_of(x.shape(), 0, axis), axes_of(x.shape(), axis + 1)})});
  return types;
}

// A part that lacks the axis takes one position of it.
template <typename Attrs>
Tensors parts_kernel(const Tensor& x, const TensorTypes& results, const Attrs& attrs) {
  IndexMap map{x.shape()};
  MappedAxis& axis = map.axes[normalize_axis("axis", attrs.axis, x.rank())];
  Tensors parts;
  for (const TensorType& part : results) {
    axis.length = part.shape.rank() == x.rank() ? part.shape[attrs.axis] : 1;
    parts.push_back(view_as(remap(x, map), part.shape));
    axis.begin += axis.length;
  }
  return parts;
}

Tensor split_gradient(const Backprop& g) { return concat(g.dys, g.attrs<SplitAttrs>().axis); }

Tensor unpack_gradient(const Backprop& g) { return stack(g.dys, g.attrs<JoinAttrs>().axis); }

}  // namespace

void fields(AttrReader& in, JoinAttrs& attrs) { in.optional("axis", attrs.axis); }

void fields(AttrReader& in, SplitAttrs& attrs) {
  if (in.is_list("numOrSizeSplits")) {
    in.required("numOrSizeSplits", attrs.sizes);
  } else {
    in.required("numOrSizeSplits", attrs.count);
  }
  in.optional("axis", attrs.axis);
}

constexpr OpDef kConcat{.name = "Concat",
                        .inputs = {"tensors..."},
                        .dtypes = kAnyDType,
                        .infer = infer<concat_type>,
                        .run = kernel<concat_kernel>,
                        .gradients = {{"tensors", {}, concat_gradient}},
                        .on_host = kernel<concat_kernel>};

constexpr OpDef kPack{.name = "Pack",
                      .inputs = {"tensors..."},
                      .dtypes = kAnyDType,
                      .infer = infer<pack_type>,
                      .run = kernel<pack_kernel>,
                      .gradients = {{"tensors", {}, pack_gradient}},
                      .on_host = kernel<pack_kernel>};

constexpr OpDef kSplit{.name = "SplitV",
                       .inputs = {"x"},
                       .dtypes = kAnyDType,
                       .infer = infer<split_types>,
                       .run = kernel<parts_kernel<SplitAttrs>>,
                       .gradients = {{"x", {}, split_gradient}},
                       .on_host = kernel<parts_kernel<SplitAttrs>>};

constexpr OpDef kUnpack{.name = "Unpack",
                        .inputs = {"value"},
                        .dtypes = kAnyDType,
                        .infer = infer<unpack_types>,
                        .run = kernel<parts_kernel<JoinAttrs>>,
                        .gradients = {{"value", {}, unpack_gradient}},
                        .on_host = kernel<parts_kernel<JoinAttrs>>};

Tensor concat(const Tensors& tensors, int axis) { return apply_op(kConcat, tensors, JoinAttrs{axis}); }

Tensor stack(const Tensors& tensors, int axis) { return apply_op(kPack, tensors, JoinAttrs{axis}); }

Tensors unstack(const Tensor& x, int axis) { return apply_all(kUnpack, {x}, JoinAttrs{axis}); }

Tensors split(const Tensor& x, int count, int axis) { return apply_all(kSplit, {x}, SplitAttrs{count, {}, axis}); }

Tensors split_sizes(const Tensor& x, const std::vector<int>& sizes, int axis) {
  return apply_all(kSplit, {x}, SplitAttrs{std::nullopt, sizes, axis});
}

void register_joining(Registry& registry) { registry.add({&kConcat, &kSplit, &kPack, &kUnpack}); }

}  // namespace fragflow
