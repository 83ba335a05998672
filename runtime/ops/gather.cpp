#include "runtime/ops/gather.h"

#include "programs/gather.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/values.h"

namespace fragflow {
namespace {

// The options, with `axis` and `batch_dims` counted from the front.
GatherOptions checked_gather_axes(const Shape& x, const Shape& indices, const GatherOptions& options) {
  const int axis = normalize_axis("axis", options.axis, x.rank());
  const int batch_dims = options.batch_dims < 0 ? options.batch_dims + indices.rank() : options.batch_dims;
  if (batch_dims < 0 || batch_dims > axis || batch_dims > indices.rank()) {
    throw invalid_argument("batchDims is {}, expected at most axis, {}, and the rank of indices, {}",
                           options.batch_dims, axis, indices.rank());
  }
  return {axis, batch_dims};
}

TensorType gather_type(const Tensor& x, const Tensor& indices, const GatherAttrs& attrs) {
  expect_dtype("indices", indices, kInt);
  const auto [axis, batch_dims] = checked_gather_axes(x.shape(), indices.shape(), attrs);
  const Shape batch = axes_of(x.shape(), 0, batch_dims);
  const Shape batch_of_indices = axes_of(indices.shape(), 0, batch_dims);
  if (!shapes_match(batch, batch_of_indices)) {
    throw invalid_argument("indices has shape {}, expected it to start with {}, as x does", indices.shape(), batch);
  }
  const Shape shape = join_shapes({common_shape(batch, batch_of_indices), axes_of(x.shape(), batch_dims, axis),
                                   axes_of(indices.shape(), batch_dims), axes_of(x.shape(), axis + 1)});
  expect_lengths("the output", shape);
  return {x.dtype(), shape};
}

GatherInfo gather_info(const Shape& x, DType dtype, const Shape& indices, const GatherOptions& options) {
  const auto [axis, batch_dims] = checked_gather_axes(x, indices, options);
  return {.batch = span_of(x, 0, batch_dims),
          .outer = span_of(x, batch_dims, axis),
          .length = x[axis],
          .count = span_of(indices, batch_dims, indices.rank()),
          .inner = word_rows(x, dtype, axis + 1)};
}

Tensor gather_kernel(const Backend& backend, const Tensor& x, const Tensor& indices, const TensorType& result,
                     const GatherAttrs& attrs) {
  const Shape& shape = result.shape;
  if (shape.elements() == 0 || x.elements() == 0) return backend.zeros(shape, x.dtype());
  const GatherInfo info = gather_info(x.shape(), x.dtype(), indices.shape(), attrs);
  if (info.inner[1] == 1) {
    return view_as(run(GatherElementsProgram{info, as_rows(shape), x.dtype()}, {x, indices}), shape);
  }
  const Tensor words = as_words(x);
  const GatherProgram program{info, words.dtype(), copy_block(tuning_of(x), shape)};
  return from_words(run(program, {words, indices}), x.dtype(), shape);
}

// As in the shaders, an index that is negative or too large gives zeros.
Tensor gather_on_host(const Tensor& x, const Tensor& indices, const TensorType& result, const GatherAttrs& attrs) {
  const GatherInfo info = gather_info(x.shape(), x.dtype(), indices.shape(), attrs);
  const auto inner = static_cast<int>(info.inner.elements());
  std::vector<int> sources(result.shape.elements());
  for (int i = 0; i < std::ssize(sources); ++i) {
    const int row = i / inner / info.count;
    const int index = host_values(indices).ints[row / info.outer * info.count + i / inner % info.count];
    sources[i] = index >= 0 && index < info.length ? (row * info.length + index) * inner + i % inner : -1;
  }
  return pick_on_host(x, result.shape, sources);
}

Tensor gather_gradient(const Backprop& g) {
  return ungather(g.dy, g.saved("indices"), g.shape("x"), g.attrs<GatherAttrs>());
}

// As `FlattenIndicesProgram` takes them.
struct FlattenIndicesAttrs {
  int count;
  Shape bounds;
  int per_batch;
};

TensorType flat_indices_type(const FlattenIndicesAttrs& attrs) { return {DType::int32, {attrs.count}}; }

Tensor flatten_indices_kernel(const Backend& backend, const Tensor& indices, const FlattenIndicesAttrs& attrs) {
  if (attrs.bounds.rank() == 0) return backend.zeros({attrs.count}, DType::int32);
  return run(FlattenIndicesProgram{attrs.count, attrs.bounds, attrs.per_batch}, {indices});
}

Tensor gather_nd_kernel(const Tensor& params, const Tensor& indices) {
  const int depth = coordinate_depth("indices", indices, params.shape());
  const Shape slice = axes_of(params.shape(), depth);
  const Tensor slices = reshape(params, join_shapes({{span_of(params.shape(), 0, depth)}, as_rows(slice)}));
  const Tensor gathered = gather(slices, flatten_coordinates(indices, axes_of(params.shape(), 0, depth)));
  return reshape(gathered, join_shapes({axes_of(indices.shape(), 0, indices.rank() - 1), slice}));
}

TensorType one_hot_type(const Tensor& indices, const OneHotAttrs& attrs) {
  const auto [on_value, off_value, dtype] = attrs.options;
  if (!kReal.contains(dtype)) throw invalid_argument("dtype is {}, expected {}", dtype, to_string(kReal));
  expect_at_least("depth", attrs.depth, 0);
  expect_uniform("onValue", on_value, dtype);
  expect_uniform("offValue", off_value, dtype);
  const Shape shape = join_shapes({indices.shape(), {attrs.depth}});
  expect_lengths("the output", shape);
  return {dtype, shape};
}

Tensor one_hot_kernel(const Tensor& indices, const TensorType& result, const OneHotAttrs& attrs) {
  const auto [on_value, off_value, dtype] = attrs.options;
  const OneHotProgram program{static_cast<int>(indices.elements()), attrs.depth, on_value, off_value, dtype};
  return view_as(run(program, {indices}), result.shape);
}

constexpr OpDef kFlattenIndices{.name = "flatten_indices",
                                .inputs = {"indices"},
                                .dtypes = kInt,
                                .infer = infer<flat_indices_type>,
                                .run = kernel<flatten_indices_kernel>};

}  // namespace

constexpr OpDef kGatherNd{
    .name = "GatherNd", .inputs = {"params", "indices"}, .dtypes = kAnyDType, .run = kernel<gather_nd_kernel>};

void fields(AttrReader& in, GatherAttrs& attrs) {
  in.optional("axis", attrs.axis).optional("batchDims", attrs.batch_dims);
}

void fields(AttrReader& in, OneHotAttrs& attrs) {
  attrs.options.dtype = DType::int32;
  in.required("depth", attrs.depth).optional("dtype", attrs.options.dtype);
  in.optional("onValue", attrs.options.on_value).optional("offValue", attrs.options.off_value);
}

constexpr OpDef kGather{.name = "GatherV2",
                        .inputs = {"x", "indices"},
                        .dtypes = kAnyDType,
                        .infer = infer<gather_type>,
                        .run = kernel<gather_kernel>,
                        .gradients = {{"x", {"indices"}, gather_gradient}},
                        .on_host = kernel<gather_on_host>};

constexpr OpDef kOneHot{.name = "OneHot",
                        .inputs = {"indices"},
                        .dtypes = kInt,
                        .infer = infer<one_hot_type>,
                        .run = kernel<one_hot_kernel>,
                        .gradients = {{"indices", {}, zero_gradient}}};

// A segment sum, with the batch folded into the ids and the outer axes into the slices.
Tensor ungather(const Tensor& dy, const Tensor& indices, const Shape& shape, const GatherOptions& options) {
  if (dy.elements() == 0) return {};
  const GatherInfo info = gather_info(shape, DType::float32, indices.shape(), options);
  const auto swap_outer = [&](const Tensor& x, int first, int second) {
    return transpose(reshape(x, join_shapes({{info.batch, first, second}, info.inner})), {0, 2, 1, 3, 4});
  };
  const Tensor updates =
      reshape(swap_outer(dy, info.outer, info.count), join_shapes({{info.batch * info.count, info.outer}, info.inner}));
  const Tensor sums =
      unsorted_segment_sum(updates, flatten_batched(indices, info.batch, info.length), info.batch * info.length);
  return reshape(swap_outer(sums, info.length, info.outer), shape);
}

int coordinate_depth(std::string_view name, const Tensor& indices, const Shape& shape) {
  expect_dtype(name, indices, kInt);
  if (indices.rank() == 0 || indices.shape()[-1] < 0 || indices.shape()[-1] > shape.rank()) {
    throw invalid_argument("{} has shape {}, expected a last axis of at most {} coordinates within {}", name,
                           indices.shape(), shape.rank(), shape);
  }
  return indices.shape()[-1];
}

Tensor flatten_coordinates(const Tensor& indices, const Shape& bounds) {
  const int count = span_of(indices.shape(), 0, indices.rank() - 1);
  if (bounds.rank() == 1) return reshape(indices, {count});
  return apply_op(kFlattenIndices, {indices}, FlattenIndicesAttrs{count, bounds, count});
}

Tensor flatten_batched(const Tensor& indices, int batches, int length) {
  const int count = span_of(indices.shape(), 0, indices.rank());
  if (batches == 0 || batches == 1) return reshape(indices, {count});
  return apply_op(kFlattenIndices, {indices}, FlattenIndicesAttrs{count, {length}, count / batches});
}

Tensor gather(const Tensor& x, const Tensor& indices, const GatherOptions& options) {
  return apply_op(kGather, {x, indices}, GatherAttrs{options});
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) { return apply_op(kGatherNd, {x, indices}); }

Tensor one_hot(const Tensor& indices, int depth, const OneHotOptions& options) {
  return apply_op(kOneHot, {indices}, OneHotAttrs{depth, options});
}

void register_gather(Registry& registry) { registry.add({&kGather, &kGatherNd, &kOneHot}); }

}  // namespace fragflow
