#include "fragflow/tensor.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {
namespace {

template <Element T>
constexpr DType kDTypeOf = std::is_same_v<T, float>          ? DType::float32
                           : std::is_same_v<T, std::int32_t> ? DType::int32
                           : std::is_same_v<T, bool>         ? DType::boolean
                                                             : DType::complex64;

/// The shape that programs see: a complex number is two floats.
Shape word_shape(const Shape& shape, DType dtype) {
  std::vector<int> dims = shape.dims();
  if (dtype == DType::complex64) dims.push_back(2);
  return dims;
}

template <typename T>
Tensor upload_tensor(const Backend& backend, const Shape& shape, std::span<const T> values, DType dtype = kDTypeOf<T>) {
  check_shape("the shape", shape);
  if (std::cmp_not_equal(values.size(), shape.elements())) {
    throw invalid_argument("there are {} values, expected {} for shape {}", values.size(), shape.elements(), shape);
  }
  const Shape words = word_shape(shape, dtype);
  checked_length("the number of stored values", words.elements());
  const Backend::Scope scope{backend};
  std::shared_ptr<Storage> storage;
  if (!values.empty()) {
    storage = std::make_shared<Storage>(Engine::of(backend), plain_layout(words), std::is_integral_v<T>);
    storage->upload(values.data());
  }
  return TensorData::make(Engine::of(backend), shape, dtype, std::move(storage));
}

Tensor alias_of(const Tensor& tensor, Shape shape, DType dtype) {
  const TensorData& data = TensorData::of(tensor);
  const std::lock_guard lock{data.engine->mutex};
  return TensorData::make(*data.engine, std::move(shape), dtype, data.storage);
}

}  // namespace

const Shape& Tensor::shape() const { return TensorData::of(*this).shape; }

DType Tensor::dtype() const { return TensorData::of(*this).dtype; }

Backend Tensor::backend() const { return TensorData::of(*this).engine->backend(); }

template <Element T>
std::vector<T> Tensor::to_vector() const {
  if (dtype() != kDTypeOf<T> && (dtype() != DType::boolean || kDTypeOf<T> != DType::int32)) {
    throw invalid_argument("the tensor's dtype is {}, but it is read as {}", dtype(), kDTypeOf<T>);
  }
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::int32_t> words = to_vector<std::int32_t>();
    return {words.begin(), words.end()};
  } else {
    std::vector<T> values(elements());
    const Backend::Scope scope{backend()};
    if (!values.empty()) data_->storage->download(values.data());
    return values;
  }
}

template <Element T>
T Tensor::item() const {
  if (elements() != 1) throw invalid_argument("item: the tensor has shape {}, expected one element", shape());
  return to_vector<T>()[0];
}

template std::vector<float> Tensor::to_vector() const;
template std::vector<std::int32_t> Tensor::to_vector() const;
template std::vector<bool> Tensor::to_vector() const;
template std::vector<std::complex<float>> Tensor::to_vector() const;
template float Tensor::item() const;
template std::int32_t Tensor::item() const;
template bool Tensor::item() const;
template std::complex<float> Tensor::item() const;

Tensor Backend::tensor(const Shape& shape, std::span<const float> values) const {
  return upload_tensor(*this, shape, values);
}

Tensor Backend::tensor(const Shape& shape, std::span<const std::int32_t> values) const {
  return upload_tensor(*this, shape, values);
}

Tensor Backend::tensor(const Shape& shape, std::span<const std::complex<float>> values) const {
  return upload_tensor(*this, shape, values);
}

Tensor Backend::tensor(const Shape& shape, const std::vector<bool>& values) const {
  const std::vector<std::int32_t> words{values.begin(), values.end()};
  return upload_tensor(*this, shape, std::span{words}, DType::boolean);
}

Tensor view_as(const Tensor& tensor, const Shape& shape) {
  if (shape.elements() != tensor.elements()) {
    throw invalid_argument("shape {} has {} elements, expected the {} of shape {}", shape, shape.elements(),
                           tensor.elements(), tensor.shape());
  }
  return alias_of(tensor, shape, tensor.dtype());
}

Tensor reinterpret(const Tensor& tensor, DType dtype) {
  const auto is_integral = [](DType type) { return type == DType::int32 || type == DType::boolean; };
  std::vector<int> dims = word_shape(tensor.shape(), tensor.dtype()).dims();
  const bool pairs_up = dtype != DType::complex64 || (!dims.empty() && dims.back() == 2);
  if (is_integral(dtype) != is_integral(tensor.dtype()) || !pairs_up) {
    throw invalid_argument("{}{} cannot be taken as {}", tensor.dtype(), tensor.shape(), dtype);
  }
  if (dtype == DType::complex64) dims.pop_back();
  return alias_of(tensor, dims, dtype);
}

}  // namespace fragflow
