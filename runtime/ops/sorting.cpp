#include <algorithm>
#include <numeric>

#include "fragflow/indexing.h"
#include "programs/sort.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

// The indices of the first `count` values of each row along the last axis, in sorted order.
Tensor sorted_indices(const Tensor& x, int count, bool descending) {
  const Shape shape = with_length(x.shape(), -1, count);
  if (shape.elements() == 0) return x.backend().zeros(shape, DType::int32);
  const int rows = span_of(shape, 0, shape.rank() - 1);
  const int block = tuning_of(x).block;
  const int leaf = std::min(count, SortLeavesProgram::kLeafLength);
  Tensor items = run(SortLeavesProgram{rows, x.shape()[-1], leaf, descending, block}, {x});
  while (items.shape()[1] > 1) {
    items = run(MergeRunsProgram{items.shape(), std::min(count, 2 * items.shape()[2]), block}, {items});
  }
  return view_as(slice_axis(items, -1, 1, 1), shape);
}

// Picks from each row along the last axis.
Tensor take_from_rows(const Tensor& x, const Tensor& indices) {
  return gather(x, indices, {.axis = -1, .batch_dims = x.rank() - 1});
}

struct TopKAttrs {
  int k = 1;
};

void fields(AttrReader& in, TopKAttrs& attrs) {
  bool sorted = true;  // The values always are, which false allows too.
  in.optional("k", attrs.k).optional("sorted", sorted);
}

Tensors top_k_kernel(const Tensor& x, const TopKAttrs& attrs) {
  expect_min_rank("x", x.shape(), 1);
  if (attrs.k < 0 || attrs.k > x.shape()[-1]) {
    throw invalid_argument("k is {}, expected 0 to the last length of x {}", attrs.k, x.shape());
  }
  const Tensor indices = sorted_indices(x, attrs.k, true);
  return {take_from_rows(x, indices), indices};
}

Tensor sort_along(std::string_view op, const Tensor& x, const SortOptions& options, bool give_values) {
  try {
    expect_dtype("x", x, kReal);
    std::vector<int> swap_with_last(x.rank());
    std::iota(swap_with_last.begin(), swap_with_last.end(), 0);
    const int axis = normalize_axis("axis", options.axis, x.rank());
    std::swap(swap_with_last[axis], swap_with_last.back());
    const Tensor rows = transpose(x, swap_with_last);
    const Tensor indices = sorted_indices(rows, rows.shape()[-1], options.descending);
    return transpose(give_values ? take_from_rows(rows, indices) : indices, swap_with_last);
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

Tensor search_sorted_kernel(const Backend& backend, const Tensor& sorted, const Tensor& values,
                            const SearchSortedAttrs& attrs) {
  expect_min_rank("sortedSequence", sorted.shape(), 1);
  expect_rank("values", values.shape(), sorted.rank());
  expect_shape("values", values, with_length(sorted.shape(), -1, values.shape()[-1]));
  expect_dtype("values", values, {sorted.dtype()});
  if (sorted.elements() == 0) return backend.zeros(values.shape(), DType::int32);
  const SearchSortedProgram program{span_of(sorted.shape(), 0, sorted.rank() - 1), sorted.shape()[-1],
                                    values.shape()[-1], attrs.side == Side::right};
  return view_as(run(program, {sorted, values}), values.shape());
}

}  // namespace

TopKResult top_k(const Tensor& x, int k) {
  const Tensors outputs = run_kernel_outputs("TopK", {x}, TopKAttrs{k});
  return {outputs[0], outputs[1]};
}

Tensor sort(const Tensor& x, const SortOptions& options) { return sort_along("sort", x, options, true); }

Tensor argsort(const Tensor& x, const SortOptions& options) { return sort_along("argsort", x, options, false); }

Tensor search_sorted(const Tensor& sorted, const Tensor& values, Side side) {
  return run_kernel("SearchSorted", {sorted, values}, SearchSortedAttrs{side});
}

void register_sorting(Registry& registry) {
  add_composite(registry, {"TopK", {"x"}, kNumeric, kernel(top_k_kernel)});
  registry.add(KernelConfig{"SearchSorted", {"sortedSequence", "values"}, kNumeric, kernel(search_sorted_kernel)});
  registry.add(GradConfig{"SearchSorted", {{"sortedSequence", {}, zero_gradient}, {"values", {}, zero_gradient}}});
}

}  // namespace fragflow
