#include "runtime/formats/tflite/quantization.h"

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "runtime/backend/host_tensor.h"

namespace fragflow::tflite {
namespace {

/// A function of the scale and the zero point, as an operand beside `x`.
template <typename Function>
Operand for_each_level(const Tensor& x, const Quantization& levels, Function function) {
  const auto at = [&](std::size_t i) {
    return function(double{levels.scales[i]}, static_cast<double>(levels.zero_points[i]));
  };
  if (levels.scales.size() == 1) return at(0);
  const int axis = normalize_axis("the quantised axis", levels.axis, x.rank());
  HostTensor values{.shape = std::vector<int>(x.rank() - axis, 1)};
  values.shape[0] = static_cast<int>(levels.scales.size());
  if (x.shape()[axis] != values.shape[0]) {
    throw invalid_argument("there are {} scales, expected one for each position on axis {} of {}", values.shape[0],
                           axis, x.shape());
  }
  for (std::size_t i = 0; i < levels.scales.size(); ++i) values.floats.push_back(static_cast<float>(at(i)));
  return host_tensor(std::move(values), x);
}

Operand scale_for(const Tensor& x, const Quantization& levels) {
  return for_each_level(x, levels, [](double scale, double) { return scale; });
}

Operand zero_point_for(const Tensor& x, const Quantization& levels) {
  return for_each_level(x, levels, [](double, double zero) { return zero; });
}

}  // namespace

Tensor real_values(const Tensor& stored, const Quantization& levels) {
  return (cast(stored, DType::float32) - zero_point_for(stored, levels)) * scale_for(stored, levels);
}

// A half goes away from 0.
Tensor stored_values(const Tensor& real, const Quantization& levels) {
  const Tensor steps = real / scale_for(real, levels);
  const Tensor whole = sign(steps) * floor(abs(steps) + 0.5);
  return cast(clip(whole + zero_point_for(real, levels), levels.type->least(), levels.type->most()), DType::int32);
}

Tensor saturated(const Tensor& real, const Quantization& levels) {
  const auto value_of = [&](double stored) {
    return for_each_level(real, levels, [stored](double scale, double zero) { return (stored - zero) * scale; });
  };
  const Operand low = value_of(levels.type->least());
  const Operand high = value_of(levels.type->most());
  return low.is_number() ? clip(real, low.number(), high.number()) : maximum(minimum(real, high), low);
}

}  // namespace fragflow::tflite
