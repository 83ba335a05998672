#include "runtime/formats/common/op_inputs.h"

#include <cmath>
#include <limits>
#include <utility>

#include "runtime/core/expect.h"
#include "runtime/formats/common/axes.h"
#include "runtime/graph/graph_ops.h"

namespace fragflow {
namespace {

int whole_input_number(double value, int index) {
  if (value != std::trunc(value) || value < std::numeric_limits<int>::min() ||
      value > std::numeric_limits<int>::max()) {
    throw invalid_argument("input {} holds {}, expected an integer", index, value);
  }
  return static_cast<int>(value);
}

}  // namespace

const Tensor& OpInputs::operator[](int index) const {
  if (!has(index)) throw invalid_argument("input {} is missing", index);
  if (is_object(tensors[index])) throw invalid_argument("input {} is a tensor list, expected a tensor", index);
  return tensors[index];
}

Tensors OpInputs::range(int first, int last) const {
  Tensors some;
  for (int index = first; index < last; ++index) some.push_back((*this)[index]);
  return some;
}

Operand OpInputs::operand(int index, int other) const {
  const Tensor& x = (*this)[index];
  const Tensor& beside = (*this)[other];
  const bool is_number = is_on_host(x) && x.rank() == 0 && x.dtype() == beside.dtype() && !is_on_host(beside);
  if (is_number && x.dtype() == DType::float32) return host_values(x).floats[0];
  if (is_number && x.dtype() == DType::int32) return host_values(x).ints[0];
  return x;
}

double OpInputs::number(int index) const {
  const Shape& shape = (*this)[index].shape();
  if (shape.elements() != 1) throw invalid_argument("input {} has shape {}, expected one element", index, shape);
  return numbers(index)[0];
}

int OpInputs::integer(int index) const { return whole_input_number(number(index), index); }

std::vector<int> OpInputs::ints(int index) const {
  std::vector<int> values;
  for (const double value : numbers(index)) values.push_back(whole_input_number(value, index));
  return values;
}

std::vector<int> OpInputs::ints(int index, int count) const {
  const Shape& shape = (*this)[index].shape();
  if (shape.elements() != count) {
    throw invalid_argument("input {} has shape {}, expected {} elements", index, shape, count);
  }
  return ints(index);
}

std::vector<double> OpInputs::numbers(int index) const {
  expect_dtype(fmt::format("input {}", index), (*this)[index], kReal);
  const HostTensor& host = host_values(tensors[index]);
  std::vector<double> values(host.shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = host.at(i);
  return values;
}

Paddings OpInputs::paddings(int index) const {
  const Shape& shape = (*this)[index].shape();
  if (shape.rank() != 2 || shape[1] != 2) {
    throw invalid_argument("input {} has shape {}, expected a pair for each axis", index, shape);
  }
  const std::vector<int> flat = ints(index);
  Paddings pairs;
  for (std::size_t i = 0; i < flat.size(); i += 2) pairs.push_back({flat[i], flat[i + 1]});
  return pairs;
}

Tensor OpInputs::positions(int count) const {
  if (count > kMaxHostElements) return backend.arange(0, count, 1, DType::int32);
  return constant(HostTensor::list(numbers_below(count)));
}

void Arity::expect(std::size_t count) const {
  if (std::cmp_greater_equal(count, least) && std::cmp_less_equal(count, most)) return;
  throw invalid_argument("it has {} inputs, expected {}", count,
                         least == most   ? fmt::format("{}", least)
                         : most == kMany ? fmt::format("at least {}", least)
                                         : fmt::format("{} to {}", least, most));
}

}  // namespace fragflow
