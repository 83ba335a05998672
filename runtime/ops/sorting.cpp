#include "runtime/ops/sorting.h"

#include <algorithm>
#include <numeric>

#include "fragflow/indexing.h"
#include "programs/sort.h"
#include "runtime/ops/gather.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// The indices of the first `count` values of each row along the last axis, in sorted order.
Tensor sorted_indices(const Tensor& x, int count, bool descending) {
  const Shape shape = with_length(x.shape(), -1, count);
  if (shape.elements() == 0) return x.backend().zeros(shape, DType::int32);
  const int rows = span_of(shape, 0, shape.rank() - 1);
  const int block = tuning_of(x).windows.block;
  const int leaf = std::min(count, SortLeavesProgram::kLeafLength);
  Tensor items = run(SortLeavesProgram{rows, x.shape()[-1], leaf, descending, block}, {x});
  while (items.shape()[1] > 1) {
    items = run(MergeRunsProgram{items.shape(), std::min(count, 2 * items.shape()[2]), block}, {items});
  }
  return view_as(slice_axis(items, -1, 1, 1), shape);
}

// The gather that picks from each row along the last axis.
GatherOptions within_rows(const Tensor& x) { return {.axis = -1, .batch_dims = x.rank() - 1}; }

TensorTypes top_k_types(const Tensor& x, const TopKAttrs& attrs) {
  expect_min_rank("x", x.shape(), 1);
  if (attrs.k < 0 || (attrs.k > x.shape()[-1] && x.shape()[-1] != kUnknownLength)) {
    throw invalid_argument("k is {}, expected 0 to the last length of x {}", attrs.k, x.shape());
  }
  const Shape shape = with_length(x.shape(), -1, attrs.k);
  return {{x.dtype(), shape}, {DType::int32, shape}};
}

Tensors top_k_kernel(const Tensor& x, const TopKAttrs& attrs) {
  const Tensor indices = sorted_indices(x, attrs.k, true);
  return {gather(x, indices, within_rows(x)), indices};
}

Tensor top_k_gradient(const Backprop& g) {
  return ungather(g.dy, g.saved("output", 1), g.shape("x"), within_rows(g.dy));
}

TensorType row_order_type(const Tensor& x) { return {DType::int32, x.shape()}; }

Tensor row_order_kernel(const Tensor& x, const bool& descending) {
  return sorted_indices(x, x.shape()[-1], descending);
}

constexpr OpDef kRowOrder{.name = "row_order",
                          .inputs = {"x"},
                          .dtypes = kReal,
                          .infer = infer<row_order_type>,
                          .run = kernel<row_order_kernel>};

Tensor sort_along(std::string_view op, const Tensor& x, const SortOptions& options, bool give_values) {
  try {
    expect_dtype("x", x, kReal);
    std::vector<int> swap_with_last(x.rank());
    std::iota(swap_with_last.begin(), swap_with_last.end(), 0);
    const int axis = normalize_axis("axis", options.axis, x.rank());
    std::swap(swap_with_last[axis], swap_with_last.back());
    const Tensor rows = transpose(x, swap_with_last);
    const Tensor indices = apply_op(kRowOrder, {rows}, options.descending);
    return transpose(give_values ? gather(rows, indices, within_rows(rows)) : indices, swap_with_last);
  } catch (const Error& error) {
    throw within(op, error);
  }
}

struct SearchSortedAttrs {
  Side side = Side::left;
};

void fields(AttrReader& in, SearchSortedAttrs& attrs) {
  in.choice("side", attrs.side, {{"left", Side::left}, {"right", Side::right}});
}

TensorType search_sorted_type(const Tensor& sorted, const Tensor& values) {
  expect_min_rank("sortedSequence", sorted.shape(), 1);
  expect_rank("values", values.shape(), sorted.rank());
  const Shape expected = with_length(sorted.shape(), -1, values.shape()[-1]);
  expect_shape("values", values, expected);
  expect_dtype("values", values, {sorted.dtype()});
  return {DType::int32, common_shape(values.shape(), expected)};
}

Tensor search_sorted_kernel(const Backend& backend, const Tensor& sorted, const Tensor& values,
                            const SearchSortedAttrs& attrs) {
  if (sorted.elements() == 0) return backend.zeros(values.shape(), DType::int32);
  const SearchSortedProgram program{span_of(sorted.shape(), 0, sorted.rank() - 1), sorted.shape()[-1],
                                    values.shape()[-1], attrs.side == Side::right};
  return view_as(run(program, {sorted, values}), values.shape());
}

constexpr OpDef kSearchSorted{.name = "SearchSorted",
                              .inputs = {"sortedSequence", "values"},
                              .dtypes = kNumeric,
                              .infer = infer<search_sorted_type>,
                              .run = kernel<search_sorted_kernel>,
                              .gradients = {{"sortedSequence", {}, zero_gradient}, {"values", {}, zero_gradient}},
                              .is_discrete = true};

}  // namespace

void fields(AttrReader& in, TopKAttrs& attrs) {
  bool sorted = true;  // The values are always sorted, which `sorted: false` allows too.
  in.optional("k", attrs.k).optional("sorted", sorted);
}

constexpr OpDef kTopK{.name = "TopK",
                      .inputs = {"x"},
                      .dtypes = kNumeric,
                      .infer = infer<top_k_types>,
                      .run = kernel<top_k_kernel>,
                      .gradients = {{"x", {"output"}, top_k_gradient}}};

TopKResult top_k(const Tensor& x, int k) {
  const Tensors outputs = apply_all(kTopK, {x}, TopKAttrs{k});
  return {outputs[0], outputs[1]};
}

Tensor sort(const Tensor& x, const SortOptions& options) { return sort_along("sort", x, options, true); }

Tensor argsort(const Tensor& x, const SortOptions& options) { return sort_along("argsort", x, options, false); }

Tensor search_sorted(const Tensor& sorted, const Tensor& values, Side side) {
  return apply_op(kSearchSorted, {sorted, values}, SearchSortedAttrs{side});
}

void register_sorting(Registry& registry) { registry.add({&kTopK, &kSearchSorted}); }

}  // namespace fragflow
