#pragma once

#include <cstdint>
#include <vector>

#include "fragflow/backend.h"

namespace fragflow {

/// A weight on its way from or to a file, or a small value of a model's shape arithmetic.
struct HostTensor {
  DType dtype = DType::float32;
  Shape shape{};
  std::vector<float> floats{};       ///< For float32, and for complex64 as pairs.
  std::vector<std::int32_t> ints{};  ///< For int32 and bool.

  static HostTensor scalar(float value) { return {.floats = {value}}; }
  static HostTensor scalar(int value) { return {.dtype = DType::int32, .ints = {value}}; }
  /// An int32 vector, such as a shape or a list of axes.
  static HostTensor list(std::vector<int> values);
  /// Waits for the GPU.
  static HostTensor read(const Tensor& tensor);

  /// The values on the GPU, in 32 bits whatever the backend's precision.
  Tensor upload(const Backend& backend) const;
  /// An element of any dtype but complex64.
  double at(std::size_t index) const { return dtype == DType::float32 ? double{floats[index]} : ints[index]; }
};

}  // namespace fragflow
