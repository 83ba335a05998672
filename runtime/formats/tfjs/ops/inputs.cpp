#include "runtime/formats/tfjs/ops/inputs.h"

namespace fragflow {

const Tensor& Inputs::operator[](int index) const {
  if (is_object(values[index])) throw invalid_argument("input {} is a tensor list, expected a tensor", index);
  return values[index];
}

Tensors Inputs::range(int first, int last) const {
  Tensors tensors;
  for (int index = first; index < last; ++index) tensors.push_back((*this)[index]);
  return tensors;
}

double Inputs::number(int index) const {
  const Tensor& value = (*this)[index];
  if (value.shape().elements() != 1 || value.dtype() == DType::complex64) {
    throw invalid_argument("input {} is {} {}, expected one real number", index, value.dtype(), value.shape());
  }
  return host_values(value).at(0);
}

int Inputs::integer(int index) const { return ints(index, 1)[0]; }

std::vector<int> Inputs::ints(int index) const {
  const Tensor& value = (*this)[index];
  if (value.dtype() != DType::int32) throw invalid_argument("input {} is {}, expected int32", index, value.dtype());
  return host_values(value).ints;
}

std::vector<int> Inputs::ints(int index, int count) const {
  const Shape& shape = (*this)[index].shape();
  if (shape.elements() != count) {
    throw invalid_argument("input {} has shape {}, expected {} values", index, shape, count);
  }
  return ints(index);
}

Paddings Inputs::paddings(int index) const {
  const Shape& shape = (*this)[index].shape();
  if (shape.rank() != 2 || shape[1] != 2) {
    throw invalid_argument("input {} has shape {}, expected a pair for each axis", index, shape);
  }
  const std::vector<int> flat = ints(index);
  Paddings pairs;
  for (std::size_t i = 0; i < flat.size(); i += 2) pairs.push_back({flat[i], flat[i + 1]});
  return pairs;
}

}  // namespace fragflow
