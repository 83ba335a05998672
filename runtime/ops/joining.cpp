#include <algorithm>
#include <utility>

#include "programs/concat.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

struct JoinAttrs {
  int axis = 0;
};

void fields(AttrReader& in, JoinAttrs& attrs) { in.optional("axis", attrs.axis); }

// Throws unless all tensors are like the first, apart from their lengths on `free_axis`.
void expect_joinable(const Tensors& tensors, std::optional<int> free_axis) {
  const Tensor& first = tensors.front();
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    Shape expected = first.shape();
    if (free_axis && tensor.rank() == first.rank()) expected[*free_axis] = tensor.shape()[*free_axis];
    if (tensor.shape() != expected || tensor.dtype() != first.dtype()) {
      throw invalid_argument("tensor {} is {} {}, expected {} {} to go with tensor 0", i, tensor.dtype(),
                             tensor.shape(), first.dtype(), expected);
    }
  }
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

Tensor concat_kernel(const Tensors& tensors, const JoinAttrs& attrs) {
  expect_at_least("the number of tensors", std::ssize(tensors), 1);
  const Tensor& first = tensors.front();
  const int axis = normalize_axis("axis", attrs.axis, first.rank());
  expect_joinable(tensors, axis);
  std::int64_t length = 0;
  for (const Tensor& tensor : tensors) length += tensor.shape()[axis];
  const Shape shape = with_length(first.shape(), axis, checked_length("the joined length", length));
  check_shape("the output", shape);
  if (shape.elements() == 0) return view_as(first, shape);
  if (first.dtype() == DType::complex64) checked_length("the number of floats", 2 * shape.elements());

  const int outer = span_of(shape, 0, axis);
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
  int begin = 0;
  for (int i = 0; i < g.index; ++i) begin += g.shape("tensors", i)[axis];
  return slice_axis(g.dy, axis, begin, g.shape("tensors", g.index)[axis]);
}

Tensor pack_kernel(const Tensors& tensors, const JoinAttrs& attrs) {
  expect_at_least("the number of tensors", std::ssize(tensors), 1);
  const int axis = normalize_axis("axis", attrs.axis, tensors.front().rank() + 1);
  expect_joinable(tensors, std::nullopt);
  Tensors expanded;
  for (const Tensor& tensor : tensors) expanded.push_back(expand_dims(tensor, axis));
  return concat(expanded, axis);
}

struct SplitAttrs {
  std::optional<int> count;  // Of equal parts, in place of `sizes`.
  std::vector<int> sizes;
  int axis = 0;
};

void fields(AttrReader& in, SplitAttrs& attrs) {
  if (in.is_list("numOrSizeSplits")) {
    in.required("numOrSizeSplits", attrs.sizes);
  } else {
    in.required("numOrSizeSplits", attrs.count);
  }
  in.optional("axis", attrs.axis);
}

std::vector<int> part_lengths(int length, const SplitAttrs& attrs) {
  constexpr int kMaxParts = 1 << 20;
  if (attrs.count) {
    const int count = *attrs.count;
    if (count < 1 || length % count != 0) {
      throw invalid_argument("numOrSizeSplits is {}, expected a divisor of the length {}", count, length);
    }
    if (count > kMaxParts) throw resource_exhausted("{} parts are past the limit of {}", count, kMaxParts);
    std::vector<int> equal_parts(count, length / count);
    return equal_parts;
  }
  std::vector<int> sizes = attrs.sizes;
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  if (open != sizes.end()) *open = 0;
  std::int64_t rest = length;
  for (const int size : sizes) rest -= size;
  if (sizes.empty() || *std::min_element(sizes.begin(), sizes.end()) < 0 || rest < 0 ||
      (rest > 0 && open == sizes.end())) {
    throw invalid_argument("numOrSizeSplits is {}, expected lengths that add up to {}, with at most one -1",
                           Shape{attrs.sizes}, length);
  }
  if (open != sizes.end()) *open = static_cast<int>(rest);
  return sizes;
}

Tensors split_kernel(const Tensor& x, const SplitAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  IndexMap map{x.shape()};
  Tensors parts;
  for (const int length : part_lengths(x.shape()[axis], attrs)) {
    map.axes[axis].length = length;
    parts.push_back(remap(x, map));
    map.axes[axis].begin += length;
  }
  return parts;
}

Tensors unpack_kernel(const Tensor& x, const JoinAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  if (x.shape()[axis] == 0) return {};
  Tensors parts = split(x, x.shape()[axis], axis);
  for (Tensor& part : parts) part = squeeze(part, {axis});
  return parts;
}

}  // namespace

Tensor concat(const Tensors& tensors, int axis) { return run_kernel("Concat", tensors, JoinAttrs{axis}); }

Tensor stack(const Tensors& tensors, int axis) { return run_kernel("Pack", tensors, JoinAttrs{axis}); }

Tensors unstack(const Tensor& x, int axis) { return run_kernel_outputs("Unpack", {x}, JoinAttrs{axis}); }

Tensors split(const Tensor& x, int count, int axis) {
  return run_kernel_outputs("SplitV", {x}, SplitAttrs{count, {}, axis});
}

Tensors split_sizes(const Tensor& x, const std::vector<int>& sizes, int axis) {
  return run_kernel_outputs("SplitV", {x}, SplitAttrs{std::nullopt, sizes, axis});
}

void register_joining(Registry& registry) {
  add_linear(registry, {"Concat", {"tensors..."}, kAnyDType, kernel(concat_kernel)}, concat_gradient);
  add_linear(registry, {"SplitV", {"x"}, kAnyDType, kernel(split_kernel)},
             [](const Backprop& g) { return concat(g.dys, g.attrs<SplitAttrs>().axis); });
  add_composite(registry, {"Pack", {"tensors..."}, kAnyDType, kernel(pack_kernel)});
  add_composite(registry, {"Unpack", {"value"}, kAnyDType, kernel(unpack_kernel)});
}

}  // namespace fragflow
