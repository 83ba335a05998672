#include "runtime/models/value.h"

#include <atomic>

#include "base/errors.h"
#include "runtime/core/apply.h"

namespace fragflow {

Value::Value(Tensor tensor) : held_{std::make_shared<Held>()} { held_->tensor = std::move(tensor); }

Value::Value(HostTensor host) : held_{std::make_shared<Held>()} {
  held_->host = std::move(host);
  held_->made_on_host = true;
}

Value::Value(TensorList list) : held_{std::make_shared<Held>()} { held_->list = std::move(list); }

Value::Held& Value::as_tensor() const {
  if (held_->list) throw invalid_argument("got a tensor list, expected a tensor");
  return *held_;
}

bool Value::watched() const { return held_->tensor.defined() && is_watched(held_->tensor); }

const Shape& Value::shape() const { return as_tensor().host ? held_->host->shape : held_->tensor.shape(); }

DType Value::dtype() const { return as_tensor().host ? held_->host->dtype : held_->tensor.dtype(); }

const Tensor& Value::tensor(const Backend& backend) const {
  if (as_tensor().made_on_host && !held_->tensor.defined()) held_->tensor = held_->host->upload(backend);
  return held_->tensor;
}

const HostTensor& Value::host() const {
  if (!as_tensor().host) held_->host = HostTensor::read(held_->tensor);
  return *held_->host;
}

const TensorList& Value::list() const {
  if (!held_->list) throw invalid_argument("got a tensor, expected a tensor list");
  return *held_->list;
}

TensorList Value::take_list() {
  if (held_.use_count() > 1 || !held_->list) return list();
  return std::move(*held_->list);
}

const Value& Value::numbered() const {
  static std::atomic<std::uint64_t> last_serial = 0;
  if (held_->serial == 0) held_->serial = ++last_serial;
  return *this;
}

}  // namespace fragflow
