#include "runtime/core/op_def.h"

#include <algorithm>

#include "runtime/backend/tensors.h"
#include "runtime/core/backprop.h"

namespace fragflow {

TensorType type_of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), width_of(tensor)}; }

GradientKind OpDef::gradient_kind() const {
  if (is_discrete) return GradientKind::none;
  const auto is_zero = [](const GradientDef& input) { return input.gradient == zero_gradient; };
  if (is_composite() || !std::ranges::all_of(gradients, is_zero)) return GradientKind::full;
  return !gradients.empty() && dtypes.contains(DType::float32) ? GradientKind::zero : GradientKind::none;
}

std::string_view OpDef::input_name(std::size_t position) const {
  return InputName{inputs[std::min(position, inputs.size() - 1)]}.name;
}

const GradientDef* OpDef::gradient_at(std::size_t position) const {
  const GradientDef* found = std::ranges::find(gradients, input_name(position), &GradientDef::input);
  return found == gradients.end() ? nullptr : found;
}

InputName::InputName(std::string_view declared)
    : name{declared.substr(0, declared.find_first_of("?."))},
      is_optional{declared.find('?') != std::string_view::npos},
      is_list{declared.ends_with("...")} {}

}  // namespace fragflow
