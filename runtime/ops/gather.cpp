#include "runtime/ops/gather.h"

#include "fragflow/indexing.h"
#include "programs/gather.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

struct GatherAttrs : GatherOptions {};

void fields(AttrReader& in, GatherAttrs& attrs) {
  in.optional("axis", attrs.axis).optional("batchDims", attrs.batch_dims);
}

struct GatherPlan {
  GatherInfo info;
  Shape shape;
};

GatherPlan plan_gather(const Shape& x, DType dtype, const Shape& indices, const GatherOptions& options) {
  const int axis = normalize_axis("axis", options.axis, x.rank());
  const int batch_dims = options.batch_dims < 0 ? options.batch_dims + indices.rank() : options.batch_dims;
  if (batch_dims < 0 || batch_dims > axis || batch_dims > indices.rank()) {
    throw invalid_argument("batchDims is {}, expected at most axis, {}, and the rank of indices, {}",
                           options.batch_dims, axis, indices.rank());
  }
  if (axes_of(x, 0, batch_dims) != axes_of(indices, 0, batch_dims)) {
    throw invalid_argument("indices has shape {}, expected it to start with {}, as x does", indices,
                           axes_of(x, 0, batch_dims));
  }
  const Shape shape = join_shapes({axes_of(x, 0, axis), axes_of(indices, batch_dims), axes_of(x, axis + 1)});
  check_shape("the output", shape);
  return {{.batch = span_of(x, 0, batch_dims),
           .outer = span_of(x, batch_dims, axis),
           .length = x[axis],
           .count = span_of(indices, batch_dims, indices.rank()),
           .inner = word_rows(x, dtype, axis + 1)},
          shape};
}

Tensor gather_kernel(const Backend& backend, const Tensor& x, const Tensor& indices, const GatherAttrs& attrs) {
  expect_dtype("indices", indices, kInt);
  const auto [info, shape] = plan_gather(x.shape(), x.dtype(), indices.shape(), attrs);
  if (shape.elements() == 0 || x.elements() == 0) return backend.zeros(shape, x.dtype());
  if (info.inner[1] == 1)
    return view_as(run(GatherElementsProgram{info, as_rows(shape), x.dtype()}, {x, indices}), shape);
  const Tensor words = as_words(x);
  const GatherProgram program{info, words.dtype(), copy_block(tuning_of(x), shape)};
  return from_words(run(program, {words, indices}), x.dtype(), shape);
}

// A segment sum, with the batch folded into the ids and the outer axes into the slices.
Tensor gather_gradient(const Backprop& g) {
  if (g.dy.elements() == 0) return {};
  const Tensor& indices = g.saved("indices");
  const GatherInfo info = plan_gather(g.shape("x"), DType::float32, indices.shape(), g.attrs<GatherAttrs>()).info;
  const auto swap_outer = [&](const Tensor& x, int first, int second) {
    return transpose(reshape(x, join_shapes({{info.batch, first, second}, info.inner})), {0, 2, 1, 3, 4});
  };
  const Tensor updates = reshape(swap_outer(g.dy, info.outer, info.count),
                                 join_shapes({{info.batch * info.count, info.outer}, info.inner}));
  const Tensor sums =
      unsorted_segment_sum(updates, flatten_batched(indices, info.batch, info.length), info.batch * info.length);
  return reshape(swap_outer(sums, info.length, info.outer), g.shape("x"));
}

Tensor gather_nd_kernel(const Tensor& params, const Tensor& indices) {
  const int depth = coordinate_depth("indices", indices, params.shape());
  const Shape slice = axes_of(params.shape(), depth);
  const Tensor slices = reshape(params, join_shapes({{span_of(params.shape(), 0, depth)}, as_rows(slice)}));
  const Tensor gathered = gather(slices, flatten_coordinates(indices, axes_of(params.shape(), 0, depth)));
  return reshape(gathered, join_shapes({axes_of(indices.shape(), 0, indices.rank() - 1), slice}));
}

struct OneHotAttrs {
  int depth = 0;
  OneHotOptions options;
};

void fields(AttrReader& in, OneHotAttrs& attrs) {
  attrs.options.dtype = DType::int32;
  in.required("depth", attrs.depth).optional("dtype", attrs.options.dtype);
  in.optional("onValue", attrs.options.on_value).optional("offValue", attrs.options.off_value);
}

Tensor one_hot_kernel(const Tensor& indices, const OneHotAttrs& attrs) {
  const auto [on_value, off_value, dtype] = attrs.options;
  if (!kReal.contains(dtype)) throw invalid_argument("dtype is {}, expected {}", dtype, to_string(kReal));
  expect_at_least("depth", attrs.depth, 0);
  expect_uniform("onValue", on_value, dtype);
  expect_uniform("offValue", off_value, dtype);
  const Shape shape = join_shapes({indices.shape(), {attrs.depth}});
  check_shape("the output", shape);
  const OneHotProgram program{static_cast<int>(indices.elements()), attrs.depth, on_value, off_value, dtype};
  return view_as(run(program, {indices}), shape);
}

}  // namespace

int coordinate_depth(std::string_view name, const Tensor& indices, const Shape& shape) {
  expect_dtype(name, indices, kInt);
  if (indices.rank() == 0 || indices.shape()[-1] > shape.rank()) {
    throw invalid_argument("{} has shape {}, expected a last axis of at most {} coordinates within {}", name,
                           indices.shape(), shape.rank(), shape);
  }
  return indices.shape()[-1];
}

Tensor flatten_coordinates(const Tensor& indices, const Shape& bounds) {
  const int count = span_of(indices.shape(), 0, indices.rank() - 1);
  if (bounds.rank() == 0) return indices.backend().zeros({count}, DType::int32);
  if (bounds.rank() == 1) return view_as(indices, {count});
  return run(FlattenIndicesProgram{count, bounds, count}, {indices});
}

Tensor flatten_batched(const Tensor& indices, int batches, int length) {
  const int count = static_cast<int>(indices.elements());
  if (batches <= 1) return view_as(indices, {count});
  return run(FlattenIndicesProgram{count, {length}, count / batches}, {indices});
}

Tensor gather(const Tensor& x, const Tensor& indices, const GatherOptions& options) {
  return run_kernel("GatherV2", {x, indices}, GatherAttrs{options});
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) { return run_kernel("GatherNd", {x, indices}); }

Tensor one_hot(const Tensor& indices, int depth, const OneHotOptions& options) {
  return run_kernel("OneHot", {indices}, OneHotAttrs{depth, options});
}

void register_gather(Registry& registry) {
  add_linear(registry, {"GatherV2", {"x", "indices"}, kAnyDType, kernel(gather_kernel)}, gather_gradient);
  add_composite(registry, {"GatherNd", {"params", "indices"}, kAnyDType, kernel(gather_nd_kernel)});
  registry.add(KernelConfig{"OneHot", {"indices"}, kInt, kernel(one_hot_kernel)});
  registry.add(GradConfig{"OneHot", {{"indices", {}, zero_gradient}}});
}

}  // namespace fragflow
