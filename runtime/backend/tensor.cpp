#include "fragflow/tensor.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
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
  Width width = Width::full;
  if constexpr (!std::is_integral_v<T>) {
    if (backend.device().precision == Precision::half) {
      const std::span floats{reinterpret_cast<const float*>(values.data()), values.size_bytes() / sizeof(float)};
      width = std::max(width_of_values(floats), running_op().width);
    }
  }
  return upload_words(backend, shape, dtype, values.data(), width);
}

template <typename To, typename From>
Tensor upload_converted(const Backend& backend, const Shape& shape, std::span<const From> values) {
  using Limits = std::numeric_limits<To>;
  std::vector<To> converted;
  converted.reserve(values.size());
  for (const From value : values) {
    const auto number = static_cast<double>(value);
    if (std::isfinite(number) && (number < Limits::lowest() || number > Limits::max())) {
      throw invalid_argument("value {} is {}, expected one that {} can hold", converted.size(), value, kDTypeOf<To>);
    }
    converted.push_back(static_cast<To>(value));
  }
  return upload_tensor(backend, shape, std::span<const To>{converted});
}

Tensor alias_of(const Tensor& tensor, Shape shape, DType dtype) {
  TensorData& data = TensorData::of(tensor);
  if (is_small_host_value(tensor) && dtype != DType::complex64) {
    Tensor alias = host_tensor({dtype, std::move(shape), data.host->floats, data.host->ints}, tensor);
    TensorData::of(alias).storage = data.storage;
    return alias;
  }
  if (!data.engine) throw NeedsValues{};
  const std::lock_guard lock{data.engine->mutex};
  return TensorData::make({data.engine, std::move(shape), dtype, data.width, TensorData::Place::device, data.stored()});
}

}  // namespace

TensorData& TensorData::of(const Tensor& tensor) {
  if (!tensor.defined()) throw invalid_argument("a tensor is undefined: it was default-constructed or moved from");
  return *tensor.data_;
}

Tensor TensorData::make(TensorData data) {
  static std::atomic<std::uint64_t> next_id = 1;
  if (data.id == 0) data.id = next_id++;
  Tensor tensor;
  tensor.data_ = std::make_shared<TensorData>(std::move(data));
  return tensor;
}

const std::shared_ptr<Storage>& TensorData::stored() {
  if (place == Place::graph || !engine) throw NeedsValues{};
  if (place == Place::object) throw invalid_argument("got a tensor list, expected a tensor");
  if (place == Place::host && !storage) storage = of(host->upload(engine->backend())).storage;
  return storage;
}

Tensor upload_words(const Backend& backend, const Shape& shape, DType dtype, const void* words, Width width) {
  const auto* next = static_cast<const char*>(words);
  return upload_streamed(
      backend, shape, dtype, [&](std::size_t count) { return std::exchange(next, next + 4 * count); }, width);
}

Tensor upload_streamed(const Backend& backend, const Shape& shape, DType dtype, const WordSource& next_words,
                       Width width) {
  const Shape stored = word_shape(shape, dtype);
  checked_length("the number of stored values", stored.elements());
  const Backend::Scope scope{backend};
  Engine& engine = Engine::of(backend);
  TensorData data{engine.shared_from_this(), shape, dtype, width};
  if (stored.elements() != 0) {
    data.storage = std::make_shared<Storage>(engine, plain_layout(stored), format_for(engine, dtype, width));
    data.storage->upload(next_words);
  }
  return TensorData::make(std::move(data));
}

Width width_of(const Tensor& tensor) { return TensorData::of(tensor).width; }

const Shape& Tensor::shape() const { return TensorData::of(*this).shape; }

DType Tensor::dtype() const { return TensorData::of(*this).dtype; }

Backend Tensor::backend() const {
  const std::shared_ptr<Engine>& engine = TensorData::of(*this).engine;
  if (!engine) throw NeedsValues{};
  return engine->backend();
}

template <Element T>
std::vector<T> Tensor::to_vector() const {
  if (dtype() != kDTypeOf<T> && (dtype() != DType::boolean || kDTypeOf<T> != DType::int32)) {
    throw invalid_argument("the tensor's dtype is {}, but it is read as {}", dtype(), kDTypeOf<T>);
  }
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::int32_t> words = to_vector<std::int32_t>();
    return {words.begin(), words.end()};
  } else {
    if (data_->place == TensorData::Place::graph) throw NeedsValues{};
    if constexpr (std::is_same_v<T, std::int32_t>) {
      if (is_on_host(*this)) return data_->host->ints;
    }
    std::vector<T> values(elements());
    const Backend::Scope scope{backend()};
    if (!values.empty()) data_->stored()->download(values.data());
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

Tensor Backend::tensor(const Shape& shape, std::span<const double> values) const {
  return upload_converted<float>(*this, shape, values);
}

Tensor Backend::tensor(const Shape& shape, std::span<const std::int64_t> values) const {
  return upload_converted<std::int32_t>(*this, shape, values);
}

Tensor Backend::tensor(const Shape& shape, std::span<const std::uint8_t> values) const {
  return upload_converted<std::int32_t>(*this, shape, values);
}

Tensor view_as(const Tensor& tensor, const Shape& shape) {
  if (TensorData::of(tensor).place == TensorData::Place::graph) throw NeedsValues{};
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
