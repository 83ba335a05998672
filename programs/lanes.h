#pragma once

#include "fragflow/gpgpu_program.h"

namespace fragflow {

/// The length of the axis that a texel's lanes run along: the last one longer than 1, here from `first_axis` on.
/// A program whose views end in it reads and writes tensors as they lie.
inline int lane_length(const Shape& shape, int first_axis = 0) {
  for (int axis = shape.rank() - 1; axis >= first_axis; --axis) {
    if (shape[axis] > 1) return shape[axis];
  }
  return 1;
}

/// The axes from `first_axis` on as a matrix, whose rows lie along the lanes.
inline Shape as_rows(const Shape& shape, int first_axis = 0) {
  const int lanes = lane_length(shape, first_axis);
  return {static_cast<int>(Shape{std::vector<int>(shape.begin() + first_axis, shape.end())}.elements() / lanes), lanes};
}

/// A number as a shader's `Value` for a dtype, which must be able to hold it.
inline ShaderValue value_as(DType dtype, double number) {
  if (dtype == DType::boolean) return number != 0 ? 1 : 0;
  return dtype == DType::int32 ? ShaderValue(static_cast<int>(number)) : ShaderValue(number);
}

}  // namespace fragflow
