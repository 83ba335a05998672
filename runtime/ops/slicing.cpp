#include "runtime/ops/slicing.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "fragflow/elementwise.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

IndexMap slice_map(const Shape& shape, const SliceAttrs& attrs) {
  IndexMap map{shape};
  bool fits = std::ssize(attrs.begin) <= shape.rank() && std::ssize(attrs.size) <= shape.rank();
  for (std::size_t i = 0; fits && i < map.axes.size(); ++i) {
    MappedAxis& axis = map.axes[i];
    axis.begin = i < attrs.begin.size() ? attrs.begin[i] : 0;
    const int size = i < attrs.size.size() ? attrs.size[i] : -1;
    const std::int64_t rest = std::int64_t{axis.size} - axis.begin;
    fits = axis.begin >= 0 && size >= -1 && (axis.size == kUnknownLength || std::max(size, 0) <= rest);
    if (fits) axis.length = size == -1 ? derived_length("the rest", axis.size, rest) : size;
  }
  if (!fits) {
    throw invalid_argument("begin is {} and size is {}, expected a part of x {}", Shape{attrs.begin}, Shape{attrs.size},
                           shape);
  }
  return map;
}

// Puts `step - 1` zeros between the neighbours on an axis.
Tensor spread_axis(const Tensor& x, int axis, int step) {
  const Shape& shape = x.shape();
  const Tensor rows = reshape(x, join_shapes({{span_of(shape, 0, axis + 1), 1}, as_rows(shape, axis + 1)}));
  const Tensor spread = reshape(pad_axis(rows, 1, 0, step - 1), with_length(shape, axis, -1));
  return slice_axis(spread, axis, 0, (shape[axis] - 1) * step + 1);
}

// The adjoint of a slice: puts each element back where it came from, among zeros.
Tensor unslice(const Tensor& dy, const IndexMap& map) {
  if (dy.elements() == 0) return {};
  Tensor dx = reshape(dy, map.output_shape());
  Paddings paddings;
  for (int i = 0; i < dx.rank(); ++i) {
    const MappedAxis& axis = map.axes[i];
    if (axis.step < 0) dx = reverse(dx, {i});
    if (std::abs(axis.step) > 1) dx = spread_axis(dx, i, std::abs(axis.step));
    const int last = axis.begin + (axis.length - 1) * axis.step;
    paddings.push_back({std::min(axis.begin, last), axis.size - 1 - std::max(axis.begin, last)});
  }
  return pad(dx, paddings);
}

Tensor slice_gradient(const Backprop& g) { return unslice(g.dy, slice_map(g.shape("x"), g.attrs<SliceAttrs>())); }

// Narrows a whole axis to Python's `begin:end:step`.
void take_range(MappedAxis& axis, std::optional<int> begin, std::optional<int> end, int step) {
  if (axis.size == kUnknownLength) return;
  const int lowest = step > 0 ? 0 : -1;
  const int highest = axis.size + lowest;
  const auto bound = [&](std::optional<int> given, int edge) {
    return given ? std::clamp(*given < 0 ? *given + axis.size : *given, lowest, highest) : edge;
  };
  axis.begin = bound(begin, step > 0 ? lowest : highest);
  const std::int64_t distance = bound(end, step > 0 ? highest : lowest) - axis.begin;
  const std::int64_t ahead = std::max<std::int64_t>(step > 0 ? distance : -distance, 0);
  axis.length = static_cast<int>(ceil_div(ahead, std::abs(std::int64_t{step})));
  axis.step = axis.length > 1 ? step : 1;
}

struct StridedSlicePlan {
  IndexMap map;
  std::vector<int> shape;  // With the new axes, and without the shrunk ones.
};

StridedSlicePlan plan_strided_slice(const Shape& shape, const StridedSliceOptions& options) {
  constexpr int kMaskBits = 32;
  const int entries = static_cast<int>(options.begin.size());
  const std::vector<int> strides = options.strides.empty() ? std::vector<int>(entries, 1) : options.strides;
  if (std::ssize(options.end) != entries || std::ssize(strides) != entries || entries > kMaskBits) {
    throw invalid_argument("begin, end and strides have lengths {}, {} and {}, expected one length of at most {}",
                           entries, options.end.size(), strides.size(), kMaskBits);
  }
  if (std::popcount(static_cast<unsigned>(options.ellipsis_mask)) > 1) {
    throw invalid_argument("ellipsisMask is {}, expected at most one bit", options.ellipsis_mask);
  }
  const auto has = [](int mask, int entry) { return ((mask >> entry) & 1) != 0; };
  int named_axes = 0;
  for (int i = 0; i < entries; ++i) named_axes += has(options.ellipsis_mask | options.new_axis_mask, i) ? 0 : 1;
  if (named_axes > shape.rank()) {
    throw invalid_argument("begin indexes {} axes, expected at most the {} of x {}", named_axes, shape.rank(), shape);
  }

  StridedSlicePlan plan{IndexMap{shape}, {}};
  int next = 0;
  for (int i = 0; i < entries; ++i) {
    if (has(options.ellipsis_mask, i)) {
      for (int n = named_axes; n < shape.rank(); ++n) plan.shape.push_back(shape[next++]);
    } else if (has(options.new_axis_mask, i)) {
      plan.shape.push_back(1);
    } else if (strides[i] == 0) {
      throw invalid_argument("strides is {}, expected no 0", Shape{strides});
    } else if (MappedAxis& axis = plan.map.axes[next++]; has(options.shrink_axis_mask, i)) {
      axis.length = 1;
      if (axis.size == kUnknownLength) continue;
      axis.begin = options.begin[i] < 0 ? options.begin[i] + axis.size : options.begin[i];
      if (axis.begin < 0 || axis.begin >= axis.size) {
        throw invalid_argument("begin[{}] is {}, expected an index on axis {} of x {}", i, options.begin[i], next - 1,
                               shape);
      }
    } else {
      take_range(axis, has(options.begin_mask, i) ? std::nullopt : std::optional{options.begin[i]},
                 has(options.end_mask, i) ? std::nullopt : std::optional{options.end[i]}, strides[i]);
      plan.shape.push_back(axis.length);
    }
  }
  plan.shape.insert(plan.shape.end(), shape.begin() + next, shape.end());
  expect_lengths("the output", plan.shape);
  return plan;
}

TensorType strided_slice_type(const Tensor& x, const StridedSliceAttrs& attrs) {
  return {x.dtype(), plan_strided_slice(x.shape(), attrs).shape};
}

Tensor strided_slice_kernel(const Tensor& x, const TensorType& result, const StridedSliceAttrs& attrs) {
  return view_as(remap(x, plan_strided_slice(x.shape(), attrs).map), result.shape);
}

Tensor strided_slice_gradient(const Backprop& g) {
  return unslice(g.dy, plan_strided_slice(g.shape("x"), g.attrs<StridedSliceAttrs>()).map);
}

TensorType constant_pad_type(const Tensor& x, const ConstantPadAttrs& attrs) {
  expect_uniform("constantValue", attrs.value, x.dtype());
  const auto value = static_cast<float>(attrs.value);
  return {x.dtype(), padding_map(x.shape(), attrs.paddings).output_shape(), width_of_values({&value, 1})};
}

Tensor constant_pad_kernel(const Tensor& x, const ConstantPadAttrs& attrs) {
  return remap(x, padding_map(x.shape(), attrs.paddings), attrs.value);
}

Tensor constant_pad_gradient(const Backprop& g) {
  std::vector<int> begin;
  for (const auto& sides : g.attrs<ConstantPadAttrs>().paddings) begin.push_back(sides[0]);
  return slice(g.dy, begin, g.shape("x").dims());
}

IndexMap mirror_pad_map(const Shape& shape, const MirrorPadAttrs& attrs) {
  IndexMap map = padding_map(shape, attrs.paddings);
  map.edge = attrs.mode == MirrorMode::reflect ? Border::reflect : Border::symmetric;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int widest = std::max(attrs.paddings[axis][0], attrs.paddings[axis][1]);
    const int limit = std::max(shape[axis] - attrs.skipped(), 0);
    if (widest > limit && shape[axis] != kUnknownLength) {
      throw invalid_argument("paddings has {} on axis {} of x {}, expected at most {}", widest, axis, shape, limit);
    }
  }
  return map;
}

// Folds each border back onto the positions that it mirrors.
Tensor mirror_pad_gradient(const Backprop& g) {
  const auto& attrs = g.attrs<MirrorPadAttrs>();
  Tensor dx = g.dy;
  for (int axis = 0; axis < dx.rank(); ++axis) {
    const auto [before, after] = attrs.paddings[axis];
    const int size = g.shape("x")[axis];
    const Tensor padded = dx;
    const auto fold_in = [&](int from, int length, int to) {
      if (length == 0) return;
      dx = dx + pad_axis(reverse(slice_axis(padded, axis, from, length), {axis}), axis, to, size - to - length);
    };
    dx = slice_axis(padded, axis, before, size);
    fold_in(0, before, attrs.skipped());
    fold_in(before + size, after, size - attrs.skipped() - after);
  }
  return dx;
}

}  // namespace

void fields(AttrReader& in, SliceAttrs& attrs) { in.required("begin", attrs.begin).optional("size", attrs.size); }

void fields(AttrReader& in, StridedSliceAttrs& attrs) {
  in.required("begin", attrs.begin).required("end", attrs.end).optional("strides", attrs.strides);
  in.optional("beginMask", attrs.begin_mask).optional("endMask", attrs.end_mask);
  in.optional("ellipsisMask", attrs.ellipsis_mask).optional("newAxisMask", attrs.new_axis_mask);
  in.optional("shrinkAxisMask", attrs.shrink_axis_mask);
}

void fields(AttrReader& in, ConstantPadAttrs& attrs) {
  in.required("paddings", attrs.paddings).optional("constantValue", attrs.value);
}

void fields(AttrReader& in, MirrorPadAttrs& attrs) {
  in.required("paddings", attrs.paddings)
      .choice("mode", attrs.mode, {{"reflect", MirrorMode::reflect}, {"symmetric", MirrorMode::symmetric}});
}

constexpr OpDef kSlice{.name = "Slice",
                       .inputs = {"x"},
                       .dtypes = kAnyDType,
                       .infer = infer<mapped_type<SliceAttrs, slice_map>>,
                       .run = kernel<mapped_kernel<SliceAttrs, slice_map>>,
                       .gradients = {{"x", {}, slice_gradient}},
                       .on_host = kernel<mapped_kernel<SliceAttrs, slice_map>>};

constexpr OpDef kStridedSlice{.name = "StridedSlice",
                              .inputs = {"x"},
                              .dtypes = kAnyDType,
                              .infer = infer<strided_slice_type>,
                              .run = kernel<strided_slice_kernel>,
                              .gradients = {{"x", {}, strided_slice_gradient}},
                              .on_host = kernel<strided_slice_kernel>};

constexpr OpDef kPad{.name = "PadV2",
                     .inputs = {"x"},
                     .dtypes = kAnyDType,
                     .infer = infer<constant_pad_type>,
                     .run = kernel<constant_pad_kernel>,
                     .gradients = {{"x", {}, constant_pad_gradient}},
                     .on_host = kernel<constant_pad_kernel>};

constexpr OpDef kMirrorPad{.name = "MirrorPad",
                           .inputs = {"x"},
                           .dtypes = kAnyDType,
                           .infer = infer<mapped_type<MirrorPadAttrs, mirror_pad_map>>,
                           .run = kernel<mapped_kernel<MirrorPadAttrs, mirror_pad_map>>,
                           .gradients = {{"x", {}, mirror_pad_gradient}},
                           .on_host = kernel<mapped_kernel<MirrorPadAttrs, mirror_pad_map>>};

IndexMap padding_map(const Shape& shape, const Paddings& paddings) {
  expect_one_per_axis("paddings", paddings.size(), shape.rank());
  IndexMap map{shape};
  for (int i = 0; i < shape.rank(); ++i) {
    const auto [before, after] = paddings[i];
    expect_at_least("an entry of paddings", std::min(before, after), 0);
    map.axes[i].begin = -before;
    map.axes[i].length = derived_length("a padded length", shape[i], std::int64_t{before} + shape[i] + after);
  }
  return map;
}

Tensor slice(const Tensor& x, const std::vector<int>& begin, const std::vector<int>& size) {
  return apply_op(kSlice, {x}, SliceAttrs{begin, size});
}

Tensor strided_slice(const Tensor& x, const StridedSliceOptions& options) {
  return apply_op(kStridedSlice, {x}, StridedSliceAttrs{options});
}

Tensor pad(const Tensor& x, const Paddings& paddings, double value) {
  return apply_op(kPad, {x}, ConstantPadAttrs{paddings, value});
}

Tensor mirror_pad(const Tensor& x, const Paddings& paddings, MirrorMode mode) {
  return apply_op(kMirrorPad, {x}, MirrorPadAttrs{paddings, mode});
}

void register_slicing(Registry& registry) { registry.add({&kSlice, &kStridedSlice, &kPad, &kMirrorPad}); }

}  // namespace fragflow
