#include "runtime/ops/shaping.h"

#include <algorithm>
#include <numeric>

#include "fragflow/reduce.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

template <typename Attrs>
Tensor new_shape_kernel(const Tensor& x, const TensorType& result, const Attrs& /*attrs*/) {
  return view_as(x, result.shape);
}

Tensor old_shape_gradient(const Backprop& g) { return reshape(g.dy, g.shape(g.op.input_name(0))); }

TensorType reshaped_type(const Tensor& x, const TargetShapeAttrs& attrs) {
  const bool has_many_open = tracing().allows_unknown_lengths && std::ranges::count(attrs.shape, -1) > 1;
  const bool stays_open = has_many_open || !is_known(x.shape());
  const Shape shape = stays_open ? attrs.shape : resolve_shape("shape", attrs.shape, x.shape());
  expect_lengths("shape", shape);
  return {x.dtype(), shape};
}

TensorType expanded_type(const Tensor& x, const ExpandDimsAttrs& attrs) {
  const int axis = normalize_axis("dim", attrs.dim, x.rank() + 1);
  const Shape shape = join_shapes({axes_of(x.shape(), 0, axis), {1}, axes_of(x.shape(), axis)});
  expect_lengths("the output", shape);
  return {x.dtype(), shape};
}

TensorType squeezed_type(const Tensor& x, const SqueezeAttrs& attrs) {
  constexpr int kDropped = -2;
  if (attrs.axes.empty() && !is_known(x.shape())) {
    throw invalid_argument("x has shape {}, expected known lengths unless axes are given", x.shape());
  }
  Shape marked = x.shape();
  for (const int axis : attrs.axes) {
    if (!lengths_match(x.shape()[normalize_axis("an entry of axes", axis, x.rank())], 1)) {
      throw invalid_argument("axis {} of x {} has length {}, expected 1", axis, x.shape(), x.shape()[axis]);
    }
    marked[axis] = kDropped;
  }
  std::vector<int> lengths = marked.dims();
  std::erase(lengths, attrs.axes.empty() ? 1 : kDropped);
  return {x.dtype(), lengths};
}

// For each axis of the input, its place in the output.
std::vector<int> inverse_permutation(const std::vector<int>& perm, int rank) {
  std::vector<int> inverse(rank, -1);
  if (perm.empty()) {
    std::iota(inverse.rbegin(), inverse.rend(), 0);
    return inverse;
  }
  expect_one_per_axis("perm", perm.size(), rank);
  for (int i = 0; i < rank; ++i) {
    int& place = inverse[normalize_axis("an entry of perm", perm[i], rank)];
    if (place >= 0) throw invalid_argument("perm is {}, expected each axis once", Shape{perm});
    place = i;
  }
  return inverse;
}

IndexMap transpose_map(const Shape& shape, const TransposeAttrs& attrs) {
  const std::vector<int> places = inverse_permutation(attrs.perm, shape.rank());
  const IndexMap identity{shape};
  IndexMap map = identity;
  for (int axis = 0; axis < shape.rank(); ++axis) map.axes[places[axis]] = identity.axes[axis];
  return map;
}

Tensor transpose_gradient(const Backprop& g) {
  return transpose(g.dy, inverse_permutation(g.attrs<TransposeAttrs>().perm, g.dy.rank()));
}

TensorType broadcast_to_type(const Tensor& x, const TargetShapeAttrs& attrs) {
  expect_lengths("shape", attrs.shape);
  const Shape both = broadcast_shapes(x.shape(), attrs.shape);
  if (!shapes_match(both, attrs.shape)) {
    throw invalid_argument("x has shape {}, which does not broadcast to {}", x.shape(), attrs.shape);
  }
  return {x.dtype(), common_shape(both, attrs.shape)};
}

Tensor broadcast_to_kernel(const Tensor& x, const TensorType& result, const TargetShapeAttrs& /*attrs*/) {
  IndexMap map{with_rank(x.shape(), result.shape.rank())};
  for (int axis = 0; axis < result.shape.rank(); ++axis) {
    if (map.axes[axis].size == 1) map.axes[axis] = MappedAxis::broadcast(result.shape[axis]);
  }
  return remap(x, map);
}

Tensor broadcast_args_kernel(const Backend& backend, const Tensor& s0, const Tensor& s1) {
  const Shape a = read_ints("s0", s0);
  const Shape b = read_ints("s1", s1);
  const Shape shape = broadcast_shapes(a, b);
  // Here -1 is a length like any other, as in TensorFlow.
  const auto fits = [&](const Shape& part) {
    return std::ranges::equal(with_rank(part, shape.rank()), shape,
                              [](int own, int all) { return own == 1 || own == all; });
  };
  if (!fits(a) || !fits(b)) throw invalid_argument("shapes {} and {} do not broadcast", a, b);
  return upload_ints(backend, shape.dims());
}

IndexMap tile_map(const Shape& shape, const TileAttrs& attrs) {
  expect_one_per_axis("reps", attrs.reps.size(), shape.rank());
  IndexMap map{shape};
  for (int i = 0; i < shape.rank(); ++i) {
    const int reps = attrs.reps[i];
    expect_at_least("an entry of reps", reps, 0);
    MappedAxis& axis = map.axes[i];
    axis.length = reps == 0 ? 0 : derived_length("a tiled length", axis.size, std::int64_t{axis.size} * reps);
    if (axis.size == 1) axis = MappedAxis::broadcast(axis.length);
    if (axis.size > 1 && axis.length > axis.size) map.edge = Border::wrap;
  }
  return map;
}

Tensor tile_gradient(const Backprop& g) {
  if (g.dy.elements() == 0) return {};
  Tensor dx = g.dy;
  for (int axis = 0; axis < dx.rank(); ++axis) {
    const int reps = g.attrs<TileAttrs>().reps[axis];
    if (reps == 1) continue;
    const Shape folded = with_length(dx.shape(), axis, g.shape("x")[axis]);
    dx = reshape(sum(reshape(dx, join_shapes({{span_of(folded, 0, axis), reps}, as_rows(folded, axis)})), 1), folded);
  }
  return dx;
}

IndexMap reverse_map(const Shape& shape, const ReverseAttrs& attrs) {
  std::vector<int> all(shape.rank());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> dims = attrs.dims.value_or(all);
  IndexMap map{shape};
  for (const int dim : dims) {
    MappedAxis& axis = map.axes[normalize_axis("an entry of dims", dim, shape.rank())];
    if (axis.step < 0) throw invalid_argument("dims is {}, expected each axis at most once", Shape{dims});
    axis.begin = axis.size - 1;
    axis.step = -1;
  }
  return map;
}

Tensor reverse_gradient(const Backprop& g) { return apply_op(kReverse, {g.dy}, g.attrs<ReverseAttrs>()); }

struct RollAttrs {
  std::vector<int> shifts;
  std::vector<int> axes;
};

IndexMap roll_map(const Shape& shape, const RollAttrs& attrs) {
  if (attrs.shifts.size() != attrs.axes.size()) {
    throw invalid_argument("shift has length {}, expected that of axis, {}", attrs.shifts.size(), attrs.axes.size());
  }
  IndexMap map{shape};
  map.edge = Border::wrap;
  for (std::size_t i = 0; i < attrs.axes.size(); ++i) {
    MappedAxis& axis = map.axes[normalize_axis("an entry of axis", attrs.axes[i], shape.rank())];
    if (axis.size <= 0) continue;
    axis.begin = static_cast<int>((std::int64_t{axis.begin} + axis.size - attrs.shifts[i] % axis.size) % axis.size);
  }
  return map;
}

Tensor roll_gradient(const Backprop& g) {
  RollAttrs back = g.attrs<RollAttrs>();
  for (std::size_t i = 0; i < back.axes.size(); ++i) {
    back.shifts[i] = -(back.shifts[i] % std::max(g.dy.shape()[back.axes[i]], 1));
  }
  return roll(g.dy, back.shifts, back.axes);
}

// In row-major order, n zeros lie between neighbours on the diagonal.
Tensor diag_kernel(const Tensor& x) {
  expect_min_rank("x", x.shape(), 1);
  const Shape shape = join_shapes({x.shape(), x.shape()});
  check_shape("the output", shape);
  const int n = static_cast<int>(x.elements());
  return reshape(slice(reshape(pad_axis(reshape(x, {n, 1}), 1, 0, n), {-1}), {0}, {n * n}), shape);
}

constexpr OpDef kRoll{.name = "Roll",
                      .inputs = {"x"},
                      .dtypes = kAnyDType,
                      .infer = infer<mapped_type<RollAttrs, roll_map>>,
                      .run = kernel<mapped_kernel<RollAttrs, roll_map>>,
                      .gradients = {{"x", {}, roll_gradient}},
                      .on_host = kernel<mapped_kernel<RollAttrs, roll_map>>};

constexpr OpDef kDiag{.name = "Diag", .inputs = {"x"}, .dtypes = kAnyDType, .run = kernel<diag_kernel>};

constexpr OpDef kBroadcastArgs{.name = "BroadcastArgs",
                               .inputs = {"s0", "s1"},
                               .dtypes = kInt,
                               .run = kernel<broadcast_args_kernel>,
                               .reads_back = true,
                               .is_discrete = true};

}  // namespace

void fields(AttrReader& in, TargetShapeAttrs& attrs) { in.required("shape", attrs.shape); }
void fields(AttrReader& in, ExpandDimsAttrs& attrs) { in.optional("dim", attrs.dim); }
void fields(AttrReader& in, TransposeAttrs& attrs) { in.optional("perm", attrs.perm); }
void fields(AttrReader& in, TileAttrs& attrs) { in.required("reps", attrs.reps); }
void fields(AttrReader& in, ReverseAttrs& attrs) { in.optional("dims", attrs.dims); }

constexpr OpDef kReshape{.name = "Reshape",
                         .inputs = {"x"},
                         .dtypes = kAnyDType,
                         .infer = infer<reshaped_type>,
                         .run = kernel<new_shape_kernel<TargetShapeAttrs>>,
                         .gradients = {{"x", {}, old_shape_gradient}},
                         .on_host = kernel<new_shape_kernel<TargetShapeAttrs>>};

constexpr OpDef kExpandDims{.name = "ExpandDims",
                            .inputs = {"input"},
                            .dtypes = kAnyDType,
                            .infer = infer<expanded_type>,
                            .run = kernel<new_shape_kernel<ExpandDimsAttrs>>,
                            .gradients = {{"input", {}, old_shape_gradient}},
                            .on_host = kernel<new_shape_kernel<ExpandDimsAttrs>>};

constexpr OpDef kSqueeze{.name = "squeeze",
                         .inputs = {"x"},
                         .dtypes = kAnyDType,
                         .infer = infer<squeezed_type>,
                         .run = kernel<new_shape_kernel<SqueezeAttrs>>,
                         .gradients = {{"x", {}, old_shape_gradient}},
                         .on_host = kernel<new_shape_kernel<SqueezeAttrs>>};

constexpr OpDef kBroadcastTo{.name = "BroadcastTo",
                             .inputs = {"x"},
                             .dtypes = kAnyDType,
                             .infer = infer<broadcast_to_type>,
                             .run = kernel<broadcast_to_kernel>,
                             .gradients = {{"x", {}, pass_gradient}},
                             .on_host = kernel<broadcast_to_kernel>};

constexpr OpDef kTranspose{.name = "Transpose",
                           .inputs = {"x"},
                           .dtypes = kAnyDType,
                           .infer = infer<mapped_type<TransposeAttrs, transpose_map>>,
                           .run = kernel<mapped_kernel<TransposeAttrs, transpose_map>>,
                           .gradients = {{"x", {}, transpose_gradient}},
                           .on_host = kernel<mapped_kernel<TransposeAttrs, transpose_map>>};

constexpr OpDef kTile{.name = "Tile",
                      .inputs = {"x"},
                      .dtypes = kAnyDType,
                      .infer = infer<mapped_type<TileAttrs, tile_map>>,
                      .run = kernel<mapped_kernel<TileAttrs, tile_map>>,
                      .gradients = {{"x", {}, tile_gradient}},
                      .on_host = kernel<mapped_kernel<TileAttrs, tile_map>>};

constexpr OpDef kReverse{.name = "Reverse",
                         .inputs = {"x"},
                         .dtypes = kAnyDType,
                         .infer = infer<mapped_type<ReverseAttrs, reverse_map>>,
                         .run = kernel<mapped_kernel<ReverseAttrs, reverse_map>>,
                         .gradients = {{"x", {}, reverse_gradient}},
                         .on_host = kernel<mapped_kernel<ReverseAttrs, reverse_map>>};

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (tracing().function != nullptr && !is_known(x.shape())) return tracing().function->reshape_free(x, shape);
  return apply_op(kReshape, {x}, TargetShapeAttrs{shape});
}

Tensor expand_dims(const Tensor& x, int axis) { return apply_op(kExpandDims, {x}, ExpandDimsAttrs{axis}); }

Tensor squeeze(const Tensor& x, const std::vector<int>& axes) { return apply_op(kSqueeze, {x}, SqueezeAttrs{axes}); }

Tensor transpose(const Tensor& x, const std::vector<int>& perm) {
  return apply_op(kTranspose, {x}, TransposeAttrs{perm});
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return apply_op(kBroadcastTo, {x}, TargetShapeAttrs{shape});
}

Tensor broadcast_args(const Tensor& s0, const Tensor& s1) { return apply_op(kBroadcastArgs, {s0, s1}); }

Tensor tile(const Tensor& x, const std::vector<int>& reps) { return apply_op(kTile, {x}, TileAttrs{reps}); }

Tensor reverse(const Tensor& x, const std::vector<int>& axes) { return apply_op(kReverse, {x}, ReverseAttrs{axes}); }

Tensor roll(const Tensor& x, const std::vector<int>& shifts, const std::vector<int>& axes) {
  return apply_op(kRoll, {x}, RollAttrs{shifts, axes});
}

Tensor diag(const Tensor& x) { return apply_op(kDiag, {x}); }

void register_shaping(Registry& registry) {
  registry.add({&kBroadcastTo, &kReshape, &kExpandDims, &kTranspose, &kTile, &kReverse, &kDiag, &kBroadcastArgs});
}

}  // namespace fragflow
