#pragma once

#include <cstdint>
#include <vector>

#include "fragflow/backend.h"

namespace fragflow {

/// Values in host memory: a weight on its way from or to a file, or a constant of a graph.
struct HostTensor {
  DType dtype = DType::float32;
  Shape shape{};
  std::vector<float> floats{};       ///< For float32, and for complex64 as pairs.
  std::vector<std::int32_t> ints{};  ///< For int32 and bool.

  static HostTensor scalar(float value) { return {.floats = {value}}; }
  static HostTensor scalar(int value) { return {.dtype = DType::int32, .ints = {value}}; }
  /// An int32 vector, such as a shape or a list of axes.
  static HostTensor list(std::vector<int> values);
  /// A copy of a tensor's values. Waits for the GPU.
  static HostTensor read(const Tensor& tensor);

  /// The values on the GPU, in 32 bits whatever the backend's precision.
  Tensor upload(const Backend& backend) const;
  /// An element of any dtype but complex64.
  double at(std::size_t index) const { return dtype == DType::float32 ? double{floats[index]} : ints[index]; }
};

/// The most elements of a value that counts as shape arithmetic, which a graph works out on the host.
inline constexpr int kMaxHostElements = 64;

/// A tensor that stays on the host until a shader needs it. It belongs to the backend of `sibling`, if that has one.
Tensor host_tensor(HostTensor values, const Tensor& sibling);
Tensor host_tensor(HostTensor values, const Backend& backend);

/// Whether `host_tensor` made it.
bool is_on_host(const Tensor& tensor);
/// Whether it is on the host, is real, and has at most `kMaxHostElements`.
bool is_small_host_value(const Tensor& tensor);

/// Any tensor's values. One on the GPU is read back, once.
const HostTensor& host_values(const Tensor& tensor);

}  // namespace fragflow
