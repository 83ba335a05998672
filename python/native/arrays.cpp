#include "python/native/arrays.h"

#include <algorithm>

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "runtime/files/elements.h"
#include "runtime/files/npy.h"

namespace fragflow::python {

Download::Download(const Tensor& tensor)
    : dtype{to_string(tensor.dtype())}, shape{tensor.shape().dims()}, bytes{encode_tensor(tensor)} {}

Tensor upload(const Backend& backend, std::string_view name, Npy array) try {
  return decode_npy(backend, array);
} catch (const Error& error) {
  throw within(name, error);
}

Tensor upload_input(const Model& model, const std::string& name, Npy array) {
  const Tensor tensor = upload(model.backend(), "input " + name, array);
  const auto spec = std::ranges::find(model.inputs(), name, &TensorSpec::name);
  if (spec == model.inputs().end() || spec->dtype == tensor.dtype()) return tensor;
  const bool widens =
      tensor.dtype() == DType::boolean || (tensor.dtype() == DType::int32 && spec->dtype == DType::float32);
  return widens ? cast(tensor, spec->dtype) : tensor;
}

}  // namespace fragflow::python
