#include "runtime/ops/values.h"

#include <cmath>
#include <limits>

#include "base/errors.h"
#include "programs/components.h"
#include "runtime/backend/tensors.h"

namespace fragflow {

ShaderValue expect_uniform(std::string_view name, double number, DType dtype) {
  if (dtype == DType::float32 || dtype == DType::complex64) return number;
  const double least = dtype == DType::boolean ? 0 : std::numeric_limits<int>::min();
  const double most = dtype == DType::boolean ? 1 : std::numeric_limits<int>::max();
  if (number != std::trunc(number) || number < least || number > most) {
    throw invalid_argument("{} is {}, expected a value that {} can hold", name, number, dtype);
  }
  return static_cast<int>(number);
}

std::array<Tensor, 2> split_complex(const Tensor& z) {
  const Tensor pairs = reinterpret(z, DType::float32);
  const Shape view{static_cast<int>(z.elements()), 2, 1};
  const auto part = [&](int index) {
    return run(ComponentProgram{view, index, z.shape()}, {pairs}, nullptr, z.shape());
  };
  return {part(0), part(1)};
}

Tensor join_complex(const Tensor& real, const Tensor& imag) {
  const Tensor pairs = run(InterleaveProgram{static_cast<int>(real.elements())}, {real, imag});
  return view_as(reinterpret(pairs, DType::complex64), real.shape());
}

}  // namespace fragflow
