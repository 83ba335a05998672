#include "runtime/backend/host_tensor.h"

#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

Tensor make_host_tensor(HostTensor values, std::shared_ptr<Engine> engine) {
  TensorData data{std::move(engine), values.shape, values.dtype, Width::full, TensorData::Place::host};
  data.host = std::make_shared<const HostTensor>(std::move(values));
  return TensorData::make(std::move(data));
}

}  // namespace

HostTensor HostTensor::list(std::vector<int> values) {
  const auto length = static_cast<int>(values.size());
  return {.dtype = DType::int32, .shape = {length}, .ints = std::move(values)};
}

HostTensor HostTensor::read(const Tensor& tensor) {
  if (is_on_host(tensor)) return *TensorData::of(tensor).host;
  HostTensor host{.dtype = tensor.dtype(), .shape = tensor.shape()};
  if (host.dtype == DType::float32 || host.dtype == DType::complex64) {
    host.floats = reinterpret(tensor, DType::float32).to_vector<float>();
  } else {
    host.ints = tensor.to_vector<std::int32_t>();
  }
  return host;
}

Tensor HostTensor::upload(const Backend& backend) const {
  const void* words = floats.empty() ? static_cast<const void*>(ints.data()) : floats.data();
  return upload_words(backend, shape, dtype, words, Width::full);
}

Tensor host_tensor(HostTensor values, const Tensor& sibling) {
  return make_host_tensor(std::move(values), sibling.defined() ? TensorData::of(sibling).engine : nullptr);
}

Tensor host_tensor(HostTensor values, const Backend& backend) {
  return make_host_tensor(std::move(values), Engine::of(backend).shared_from_this());
}

bool is_on_host(const Tensor& tensor) {
  return tensor.defined() && TensorData::of(tensor).place == TensorData::Place::host;
}

bool is_small_host_value(const Tensor& tensor) {
  return is_on_host(tensor) && tensor.dtype() != DType::complex64 && tensor.elements() <= kMaxHostElements;
}

const HostTensor& host_values(const Tensor& tensor) {
  TensorData& data = TensorData::of(tensor);
  if (data.place == TensorData::Place::host) return *data.host;
  if (data.place == TensorData::Place::graph) throw NeedsValues{};
  const Backend::Scope scope{tensor.backend()};
  if (!data.host) data.host = std::make_shared<const HostTensor>(HostTensor::read(tensor));
  return *data.host;
}

}  // namespace fragflow
