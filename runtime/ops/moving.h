#pragma once

#include <string_view>
#include <vector>

#include "fragflow/shaping.h"
#include "programs/index_map.h"
#include "programs/lanes.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/registry.h"

// What the kernels that move elements around share.

namespace fragflow {

/// The texels per fragment of a copy with this output. Few rows would leave most of a block empty.
int copy_block(const Tuning& tuning, const Shape& output);

/// Whether moving elements of `x` into this shape is shape arithmetic, which needs no backend.
bool stays_on_host(const Tensor& x, const Shape& output);
/// A host tensor with the elements of the host tensor `x` at row-major indices, and `fill` for an index of -1.
Tensor pick_on_host(const Tensor& x, const Shape& shape, const std::vector<int>& sources, double fill = 0);

/// Copies `x` through a map of its shape, unless a view will do or it `stays_on_host`. Not recorded.
Tensor remap(const Tensor& x, const IndexMap& map, double fill = 0);

/// The `infer` and the kernel of an op that copies through a map. `Map` checks the attrs, and takes unknown lengths.
template <typename Attrs, IndexMap (*Map)(const Shape&, const Attrs&)>
TensorType mapped_type(const Tensor& x, const Attrs& attrs) {
  return {x.dtype(), Map(x.shape(), attrs).output_shape()};
}
template <typename Attrs, IndexMap (*Map)(const Shape&, const Attrs&)>
Tensor mapped_kernel(const Tensor& x, const Attrs& attrs) {
  return remap(x, Map(x.shape(), attrs));
}

/// A tensor's words, the 32-bit values that programs can read: for complex64, the floats of `[elements, 2]`, and
/// otherwise `x`. Not recorded.
Tensor as_words(const Tensor& x);
/// Undoes `as_words` on a program's result, and gives it a shape.
Tensor from_words(const Tensor& words, DType dtype, const Shape& shape);
/// `as_rows` for the words of a tensor.
Shape word_rows(const Shape& shape, DType dtype, int first_axis);

/// `length` positions of one axis, from `begin` on.
Tensor slice_axis(const Tensor& x, int axis, int begin, int length);
/// Zeros before and after one axis.
Tensor pad_axis(const Tensor& x, int axis, int before, int after);

/// A list of ints as an int32 vector.
Tensor upload_ints(const Backend& backend, const std::vector<int>& values);
/// Checks and reads an int32 vector. Waits for the GPU.
std::vector<int> read_ints(std::string_view name, const Tensor& tensor);

}  // namespace fragflow
