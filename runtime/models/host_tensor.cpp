#include "runtime/models/host_tensor.h"

#include "runtime/backend/tensors.h"

namespace fragflow {

HostTensor HostTensor::list(std::vector<int> values) {
  const auto length = static_cast<int>(values.size());
  return {.dtype = DType::int32, .shape = {length}, .ints = std::move(values)};
}

HostTensor HostTensor::read(const Tensor& tensor) {
  HostTensor host{.dtype = tensor.dtype(), .shape = tensor.shape()};
  if (host.dtype == DType::float32) {
    host.floats = tensor.to_vector<float>();
  } else if (host.dtype == DType::complex64) {
    host.floats = reinterpret(tensor, DType::float32).to_vector<float>();
  } else {
    host.ints = tensor.to_vector<std::int32_t>();
  }
  return host;
}

Tensor HostTensor::upload(const Backend& backend) const {
  const FullPrecision exact{backend};
  if (dtype == DType::float32) return backend.tensor(shape, floats);
  if (dtype == DType::int32) return backend.tensor(shape, ints);
  if (dtype == DType::boolean) return backend.tensor(shape, std::vector<bool>(ints.begin(), ints.end()));
  std::vector<std::complex<float>> pairs(floats.size() / 2);
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {floats[2 * i], floats[2 * i + 1]};
  return backend.tensor(shape, pairs);
}

}  // namespace fragflow
