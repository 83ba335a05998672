#include <algorithm>
#include <numeric>

#include "fragflow/reduce.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

Tensor identity_kernel(const Tensor& x) { return view_as(x, x.shape()); }

struct TargetShapeAttrs {
  Shape shape;
};

void fields(AttrReader& in, TargetShapeAttrs& attrs) {
  std::vector<int> lengths;
  in.required("shape", lengths);
  attrs.shape = lengths;
}

Tensor reshape_kernel(const Tensor& x, const TargetShapeAttrs& attrs) {
  const Shape shape = resolve_shape("shape", attrs.shape, x.shape());
  check_shape("shape", shape);
  return view_as(x, shape);
}

struct ExpandDimsAttrs {
  int dim = 0;
};

void fields(AttrReader& in, ExpandDimsAttrs& attrs) { in.optional("dim", attrs.dim); }

Tensor expand_dims_kernel(const Tensor& x, const ExpandDimsAttrs& attrs) {
  const int axis = normalize_axis("dim", attrs.dim, x.rank() + 1);
  const Shape shape = join_shapes({axes_of(x.shape(), 0, axis), {1}, axes_of(x.shape(), axis)});
  check_shape("the output", shape);
  return view_as(x, shape);
}

struct TransposeAttrs {
  std::vector<int> perm;
};

void fields(AttrReader& in, TransposeAttrs& attrs) { in.optional("perm", attrs.perm); }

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

Tensor transpose_kernel(const Tensor& x, const TransposeAttrs& attrs) {
  const std::vector<int> places = inverse_permutation(attrs.perm, x.rank());
  const IndexMap identity{x.shape()};
  IndexMap map = identity;
  for (int axis = 0; axis < x.rank(); ++axis) map.axes[places[axis]] = identity.axes[axis];
  return remap(x, map);
}

Tensor broadcast_to_kernel(const Tensor& x, const TargetShapeAttrs& attrs) {
  check_shape("shape", attrs.shape);
  if (broadcast_shapes(x.shape(), attrs.shape) != attrs.shape) {
    throw invalid_argument("x has shape {}, which does not broadcast to {}", x.shape(), attrs.shape);
  }
  IndexMap map{with_rank(x.shape(), attrs.shape.rank())};
  for (int axis = 0; axis < attrs.shape.rank(); ++axis) {
    if (map.axes[axis].size == 1) map.axes[axis] = MappedAxis::broadcast(attrs.shape[axis]);
  }
  return remap(x, map);
}

Tensor broadcast_args_kernel(const Backend& backend, const Tensor& s0, const Tensor& s1) {
  return upload_ints(backend, broadcast_shapes(read_ints("s0", s0), read_ints("s1", s1)).dims());
}

struct TileAttrs {
  std::vector<int> reps;
};

void fields(AttrReader& in, TileAttrs& attrs) { in.required("reps", attrs.reps); }

Tensor tile_kernel(const Tensor& x, const TileAttrs& attrs) {
  expect_one_per_axis("reps", attrs.reps.size(), x.rank());
  IndexMap map{x.shape()};
  for (int i = 0; i < x.rank(); ++i) {
    expect_at_least("an entry of reps", attrs.reps[i], 0);
    MappedAxis& axis = map.axes[i];
    axis.length = checked_length("a tiled length", std::int64_t{axis.size} * attrs.reps[i]);
    if (axis.size == 1) axis = MappedAxis::broadcast(axis.length);
    if (axis.size > 1 && axis.length > axis.size) map.edge = Border::wrap;
  }
  return remap(x, map);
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

struct ReverseAttrs {
  std::optional<std::vector<int>> dims;  // All axes if absent.
};

void fields(AttrReader& in, ReverseAttrs& attrs) { in.optional("dims", attrs.dims); }

Tensor reverse_kernel(const Tensor& x, const ReverseAttrs& attrs) {
  std::vector<int> all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> dims = attrs.dims.value_or(all);
  IndexMap map{x.shape()};
  for (const int dim : dims) {
    MappedAxis& axis = map.axes[normalize_axis("an entry of dims", dim, x.rank())];
    if (axis.step < 0) throw invalid_argument("dims is {}, expected each axis at most once", Shape{dims});
    axis.begin = axis.size - 1;
    axis.step = -1;
  }
  return remap(x, map);
}

// In row-major order, n zeros lie between neighbours on the diagonal.
Tensor diag_kernel(const Tensor& x) {
  expect_min_rank("x", x.shape(), 1);
  const Shape shape = join_shapes({x.shape(), x.shape()});
  check_shape("the output", shape);
  const int n = static_cast<int>(x.elements());
  return reshape(slice(reshape(pad_axis(reshape(x, {n, 1}), 1, 0, n), {-1}), {0}, {n * n}), shape);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) { return run_kernel("Reshape", {x}, TargetShapeAttrs{shape}); }

Tensor expand_dims(const Tensor& x, int axis) { return run_kernel("ExpandDims", {x}, ExpandDimsAttrs{axis}); }

Tensor squeeze(const Tensor& x, const std::vector<int>& axes) {
  Shape marked = x.shape();
  for (const int axis : axes) {
    if (x.shape()[normalize_axis("squeeze: an entry of axes", axis, x.rank())] != 1) {
      throw invalid_argument("squeeze: axis {} of x {} has length {}, expected 1", axis, x.shape(), x.shape()[axis]);
    }
    marked[axis] = -1;
  }
  std::vector<int> lengths = marked.dims();
  std::erase(lengths, axes.empty() ? 1 : -1);
  return reshape(x, lengths);
}

Tensor transpose(const Tensor& x, const std::vector<int>& perm) {
  return run_kernel("Transpose", {x}, TransposeAttrs{perm});
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return run_kernel("BroadcastTo", {x}, TargetShapeAttrs{shape});
}

Tensor broadcast_args(const Tensor& s0, const Tensor& s1) { return run_kernel("BroadcastArgs", {s0, s1}); }

Tensor tile(const Tensor& x, const std::vector<int>& reps) { return run_kernel("Tile", {x}, TileAttrs{reps}); }

Tensor reverse(const Tensor& x, const std::vector<int>& axes) { return run_kernel("Reverse", {x}, ReverseAttrs{axes}); }

Tensor diag(const Tensor& x) { return run_kernel("Diag", {x}); }

void register_shaping(Registry& registry) {
  // The tape sums over broadcast axes.
  const auto pass_on = [](const Backprop& g) { return g.dy; };
  add_linear(registry, {"Identity", {"x"}, kAnyDType, kernel(identity_kernel)}, pass_on);
  add_linear(registry, {"BroadcastTo", {"x"}, kAnyDType, kernel(broadcast_to_kernel)}, pass_on);
  add_linear(registry, {"Reshape", {"x"}, kAnyDType, kernel(reshape_kernel)},
             [](const Backprop& g) { return reshape(g.dy, g.shape("x")); });
  add_linear(registry, {"ExpandDims", {"input"}, kAnyDType, kernel(expand_dims_kernel)},
             [](const Backprop& g) { return reshape(g.dy, g.shape("input")); });
  add_linear(registry, {"Transpose", {"x"}, kAnyDType, kernel(transpose_kernel)}, [](const Backprop& g) {
    return transpose(g.dy, inverse_permutation(g.attrs<TransposeAttrs>().perm, g.dy.rank()));
  });
  add_linear(registry, {"Tile", {"x"}, kAnyDType, kernel(tile_kernel)}, tile_gradient);
  add_linear(registry, {"Reverse", {"x"}, kAnyDType, kernel(reverse_kernel)},
             [](const Backprop& g) { return run_kernel("Reverse", {g.dy}, g.attrs<ReverseAttrs>()); });
  add_composite(registry, {"Diag", {"x"}, kAnyDType, kernel(diag_kernel)});
  add_on_host(registry, {"BroadcastArgs", {"s0", "s1"}, kInt, kernel(broadcast_args_kernel)});
}

}  // namespace fragflow
