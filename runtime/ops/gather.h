#pragma once

#include <string_view>

#include "fragflow/indexing.h"
#include "runtime/core/op_def.h"

namespace fragflow {

struct GatherAttrs : GatherOptions {};
void fields(AttrReader& in, GatherAttrs& attrs);
extern const OpDef kGather;
extern const OpDef kGatherNd;

struct OneHotAttrs {
  int depth = 0;
  OneHotOptions options;
};
void fields(AttrReader& in, OneHotAttrs& attrs);
extern const OpDef kOneHot;

/// The adjoint of a gather from a tensor of `shape`: adds up the slices of `dy` where they came from. An undefined
/// result means zeros.
Tensor ungather(const Tensor& dy, const Tensor& indices, const Shape& shape, const GatherOptions& options);

/// Checks `indices`, whose last axis lists leading coordinates within `shape`, and gives how many it lists.
int coordinate_depth(std::string_view name, const Tensor& indices, const Shape& shape);

/// The row-major index within `bounds` of each row of coordinates, or -1 for one out of range, as a vector.
Tensor flatten_coordinates(const Tensor& indices, const Shape& bounds);

/// Indices into `length` positions, in `batches` equal parts, as a vector of indices into `[batches, length]`.
Tensor flatten_batched(const Tensor& indices, int batches, int length);

}  // namespace fragflow
