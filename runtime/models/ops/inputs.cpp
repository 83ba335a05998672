#include "runtime/models/ops/inputs.h"

namespace fragflow {

Tensors Inputs::range(int first, int last) const {
  Tensors tensors;
  for (int index = first; index < last; ++index) tensors.push_back((*this)[index]);
  return tensors;
}

Operand Inputs::operand(int index, int other) const {
  const Value& value = values[index];
  if (value.is_host_scalar() && !values[other].is_host_scalar() && value.dtype() == values[other].dtype()) {
    return value.host().at(0);
  }
  return (*this)[index];
}

double Inputs::number(int index) const {
  const Value& value = values[index];
  if (value.shape().elements() != 1 || value.dtype() == DType::complex64) {
    throw invalid_argument("input {} is {} {}, expected one real number", index, value.dtype(), value.shape());
  }
  return value.host().at(0);
}

int Inputs::integer(int index) const { return ints(index, 1)[0]; }

std::vector<int> Inputs::ints(int index) const {
  const Value& value = values[index];
  if (value.dtype() != DType::int32) throw invalid_argument("input {} is {}, expected int32", index, value.dtype());
  return value.host().ints;
}

std::vector<int> Inputs::ints(int index, int count) const {
  const Shape& shape = values[index].shape();
  if (shape.elements() != count) {
    throw invalid_argument("input {} has shape {}, expected {} values", index, shape, count);
  }
  return ints(index);
}

Paddings Inputs::paddings(int index) const {
  const Shape& shape = values[index].shape();
  if (shape.rank() != 2 || shape[1] != 2) {
    throw invalid_argument("input {} has shape {}, expected a pair for each axis", index, shape);
  }
  const std::vector<int> flat = ints(index);
  Paddings pairs;
  for (std::size_t i = 0; i < flat.size(); i += 2) pairs.push_back({flat[i], flat[i + 1]});
  return pairs;
}

bool Inputs::truth(int index) const {
  const Shape& shape = values[index].shape();
  return shape.rank() == 0 ? number(index) != 0 : shape.elements() > 0;
}

}  // namespace fragflow
