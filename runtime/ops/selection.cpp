#include "runtime/ops/selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "runtime/ops/moving.h"

// Kernels that pick out elements by their values, so that the output's shape depends on the data.

namespace fragflow {
namespace {

// For each of `count` equally long rows, the first row that equals it. A row with a NaN equals no other.
template <typename T>
std::vector<int> first_equal_rows(const std::vector<T>& values, int count) {
  const std::ptrdiff_t width = count == 0 ? 0 : std::ssize(values) / count;
  const auto row = [&](int i) { return values.begin() + i * width; };
  std::vector<int> first(count);
  std::iota(first.begin(), first.end(), 0);
  std::vector<int> order = first;
  std::erase_if(order,
                [&](int i) { return std::any_of(row(i), row(i + 1), [](T value) { return std::isnan(value); }); });
  const auto precedes = [&](int a, int b) {
    return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
  };
  std::stable_sort(order.begin(), order.end(), precedes);
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (!precedes(order[i - 1], order[i])) first[order[i]] = first[order[i - 1]];
  }
  return first;
}

struct UniqueAttrs {
  int axis = 0;
};

void fields(AttrReader& in, UniqueAttrs& attrs) { in.optional("axis", attrs.axis); }

Tensors unique_kernel(const Backend& backend, const Tensor& x, const UniqueAttrs& attrs) {
  const int axis = normalize_axis("axis", attrs.axis, x.rank());
  const int count = expect_host_entries("the indices", x.shape()[axis]);
  std::vector<int> axis_first(x.rank());
  std::iota(axis_first.begin(), axis_first.end(), 0);
  std::swap(axis_first[0], axis_first[axis]);
  const Tensor rows = transpose(x, axis_first);
  const std::vector<int> first = x.dtype() == DType::float32 ? first_equal_rows(rows.to_vector<float>(), count)
                                                             : first_equal_rows(rows.to_vector<int>(), count);
  std::vector<int> kept;
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) {
    places[i] = first[i] == i ? static_cast<int>(kept.size()) : places[first[i]];
    if (first[i] == i) kept.push_back(i);
  }
  return {gather(x, upload_ints(backend, kept), {.axis = axis}), upload_ints(backend, places)};
}

Tensors list_diff_kernel(const Tensor& x, const Tensor& y) {
  expect_rank("x", x.shape(), 1);
  expect_rank("y", y.shape(), 1);
  expect_dtype("y", y, {x.dtype()});
  const HostTensor& candidates = host_values(x);
  const HostTensor& others = host_values(y);
  std::vector<double> unwanted;
  for (int i = 0; i < y.shape()[0]; ++i) {
    if (!std::isnan(others.at(i))) unwanted.push_back(others.at(i));
  }
  std::ranges::sort(unwanted);
  std::vector<int> kept;
  for (int i = 0; i < x.shape()[0]; ++i) {
    if (std::isnan(candidates.at(i)) || !std::ranges::binary_search(unwanted, candidates.at(i))) kept.push_back(i);
  }
  const Tensor indices = host_tensor(HostTensor::list(std::move(kept)), x);
  return {gather(x, indices), indices};
}

Tensor argwhere_kernel(const Backend& backend, const Tensor& condition) {
  const std::vector<bool> flags = cast(condition, DType::boolean).to_vector<bool>();
  const Shape shape{static_cast<int>(std::count(flags.begin(), flags.end(), true)), condition.rank()};
  check_shape("the output", shape);
  const IndexMap identity{condition.shape()};
  std::vector<int> coordinates;
  coordinates.reserve(shape.elements());
  for (int index = 0; index < std::ssize(flags); ++index) {
    if (!flags[index]) continue;
    for (const MappedAxis& axis : identity.axes) coordinates.push_back(index / axis.stride % axis.size);
  }
  return backend.tensor(shape, coordinates);
}

constexpr OpDef kUnique{
    .name = "Unique", .inputs = {"x"}, .dtypes = kReal, .run = kernel<unique_kernel>, .reads_back = true};

constexpr OpDef kListDiff{
    .name = "ListDiff", .inputs = {"x", "y"}, .dtypes = kReal, .run = kernel<list_diff_kernel>, .reads_back = true};

constexpr OpDef kArgwhere{.name = "Where",
                          .inputs = {"condition"},
                          .dtypes = kReal,
                          .run = kernel<argwhere_kernel>,
                          .reads_back = true,
                          .is_discrete = true};

}  // namespace

UniqueResult unique(const Tensor& x, int axis) {
  const Tensors outputs = apply_all(kUnique, {x}, UniqueAttrs{axis});
  return {outputs[0], outputs[1]};
}

ListDiffResult list_diff(const Tensor& x, const Tensor& y) {
  const Tensors outputs = apply_all(kListDiff, {x, y});
  return {outputs[0], outputs[1]};
}

Tensor argwhere(const Tensor& condition) { return apply_op(kArgwhere, {condition}); }

void register_selection(Registry& registry) { registry.add({&kUnique, &kArgwhere}); }

}  // namespace fragflow
