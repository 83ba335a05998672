#pragma once

#include <string_view>

#include "fragflow/tensor.h"

namespace fragflow {

/// Checks `indices`, whose last axis lists leading coordinates within `shape`, and gives how many it lists.
int coordinate_depth(std::string_view name, const Tensor& indices, const Shape& shape);

/// The row-major index within `bounds` of each row of coordinates, or -1 for one out of range, as a vector.
Tensor flatten_coordinates(const Tensor& indices, const Shape& bounds);

/// Indices into `length` positions, in `batches` equal parts, as a vector of indices into `[batches, length]`.
Tensor flatten_batched(const Tensor& indices, int batches, int length);

}  // namespace fragflow
