#include "runtime/ops/moving.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/backend/storage.h"

namespace fragflow {
namespace {

// The element of the source that element `index` of the output copies, or -1 for the fill.
int mapped_source(const IndexMap& map, int index) {
  std::int64_t source = map.offset;
  for (auto axis = map.axes.rbegin(); axis != map.axes.rend(); index /= axis->length, ++axis) {
    int position = axis->begin + index % axis->length * axis->step;
    if (position < 0 || position >= axis->size) {
      const int skipped = map.edge == Border::reflect ? 1 : 0;
      if (map.edge == Border::fill) return -1;
      position = map.edge == Border::wrap ? position % axis->size
                 : position < 0           ? skipped - 1 - position
                                          : 2 * axis->size - 1 - skipped - position;
    }
    source += std::int64_t{position} * axis->stride;
  }
  return static_cast<int>(source);
}

}  // namespace

int copy_block(const Tuning& tuning, const Shape& output) {
  // Only the rows of one batch item count, so that the batch size does not change the shader.
  return as_rows(axes_of(output, 1))[0] >= tuning.light.block ? tuning.light.block : 1;
}

bool stays_on_host(const Tensor& x, const Shape& output) {
  return is_small_host_value(x) && output.elements() <= kMaxHostElements;
}

Tensor pick_on_host(const Tensor& x, const Shape& shape, const std::vector<int>& sources, double fill) {
  const HostTensor& values = host_values(x);
  HostTensor picked{.dtype = x.dtype(), .shape = shape};
  for (const int source : sources) {
    if (x.dtype() == DType::float32) {
      picked.floats.push_back(source < 0 ? static_cast<float>(fill) : values.floats[source]);
    } else {
      picked.ints.push_back(source < 0 ? static_cast<int>(fill) : values.ints[source]);
    }
  }
  return host_tensor(std::move(picked), x);
}

Tensor remap(const Tensor& x, const IndexMap& map, double fill) {
  const Shape shape = map.output_shape();
  check_shape("the output", shape);
  if (x.dtype() == DType::boolean) fill = fill != 0 ? 1 : 0;
  if (x.dtype() == DType::int32) fill = std::trunc(fill);
  if (stays_on_host(x, shape)) {
    std::vector<int> sources(shape.elements());
    for (int i = 0; i < std::ssize(sources); ++i) sources[i] = mapped_source(map, i);
    return pick_on_host(x, shape, sources, fill);
  }
  if (shape.elements() == 0 || x.elements() == 0) return x.backend().full(shape, fill, x.dtype());
  const bool is_complex = x.dtype() == DType::complex64;
  if (is_complex) checked_length("the number of floats", 2 * shape.elements());
  IndexMap simple = (is_complex ? map.over_pairs() : map).simplified();
  if (simple.is_reshape()) return view_as(x, shape);

  const Tensor words = as_words(x);
  // If each stored row is a whole number of the rows to copy, the program reads them in place, with no repacking.
  const glsl::Layout& stored = TensorData::of(words).stored()->placement().layout;
  if (const int lanes = lane_length(simple.source);
      stored.planes > 1 && lanes % 4 == 0 && stored.row_length % lanes == 0) {
    simple.rows_in_stored_row = stored.row_length / lanes;
  }
  const Tuning& tuning = tuning_of(x);
  if (tuning.windows.block >= TransposeProgram::kBlock) {
    if (const auto tiled = TransposeProgram::for_map(simple, words.dtype())) {
      return from_words(run(*tiled, {words}), x.dtype(), shape);
    }
  }
  const IndexMapProgram copy{simple, words.dtype(), fill, is_complex, copy_block(tuning, shape)};
  return from_words(run(copy, {words}), x.dtype(), shape);
}

Tensor as_words(const Tensor& x) {
  if (x.dtype() != DType::complex64) return x;
  return reinterpret(view_as(x, {static_cast<int>(x.elements())}), DType::float32);
}

Tensor from_words(const Tensor& words, DType dtype, const Shape& shape) {
  if (dtype != DType::complex64) return view_as(words, shape);
  return view_as(reinterpret(view_as(words, {static_cast<int>(shape.elements()), 2}), dtype), shape);
}

Shape word_rows(const Shape& shape, DType dtype, int first_axis) {
  return dtype == DType::complex64 ? Shape{span_of(shape, first_axis, shape.rank()), 2} : as_rows(shape, first_axis);
}

Tensor slice_axis(const Tensor& x, int axis, int begin, int length) {
  const Shape origin = std::vector<int>(x.rank());
  const Shape whole = std::vector<int>(x.rank(), -1);
  return slice(x, with_length(origin, axis, begin).dims(), with_length(whole, axis, length).dims());
}

Tensor pad_axis(const Tensor& x, int axis, int before, int after) {
  Paddings paddings(x.rank());
  paddings[normalize_axis("axis", axis, x.rank())] = {before, after};
  return pad(x, paddings);
}

Tensor upload_ints(const Backend& backend, const std::vector<int>& values) {
  return backend.tensor({checked_length("the number of values", std::ssize(values))}, values);
}

std::vector<int> read_ints(std::string_view name, const Tensor& tensor) {
  expect_dtype(name, tensor, kInt);
  expect_rank(name, tensor.shape(), 1);
  return tensor.to_vector<int>();
}

}  // namespace fragflow
