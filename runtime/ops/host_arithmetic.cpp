#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/backend/host_tensor.h"
#include "runtime/ops/elementwise_table.h"

// The elementwise ops of shape arithmetic and loop counting, on the host. Each gives just what its shader does, and
// leaves to the shader all that it is unsure of: overflow, division by 0, and values that are not finite.

namespace fragflow {
namespace {

struct HostFunction {
  std::string_view name;
  /// Doubles hold every int32 and float32 exactly.
  double (*apply)(double a, double b, double c);
  DTypes dtypes = kReal;
};

using N = double;
constexpr HostFunction kHostFunctions[] = {
    {"Add", [](N a, N b, N) { return a + b; }},
    {"Sub", [](N a, N b, N) { return a - b; }},
    {"Multiply", [](N a, N b, N) { return a * b; }},
    {"RealDiv", [](N a, N b, N) { return N{static_cast<float>(a)} / static_cast<float>(b); }},
    {"FloorDiv", [](N a, N b, N) { return std::floor(a / b); }, kInt},
    {"Mod", [](N a, N b, N) { return a - b * std::floor(a / b); }, kInt},
    {"Maximum", [](N a, N b, N) { return std::max(a, b); }},
    {"Minimum", [](N a, N b, N) { return std::min(a, b); }},
    {"SelectV2", [](N a, N b, N c) { return a != 0 ? b : c; }},
    {"Neg", [](N a, N, N) { return -a; }},
    {"Abs", [](N a, N, N) { return std::abs(a); }},
    {"Square", [](N a, N, N) { return a * a; }},
    {"Sqrt", [](N a, N, N) { return std::sqrt(a); }},
    {"Reciprocal", [](N a, N, N) { return 1 / a; }},
    {"Pow", [](N a, N b, N) { return std::pow(a, b); }, kInt},
    {"Relu", [](N a, N, N) { return std::max(a, 0.0); }},
    {"Sign", [](N a, N, N) -> N { return (a > 0) - (a < 0); }, kInt},
    {"Floor", [](N a, N, N) { return std::floor(a); }},
    {"Ceil", [](N a, N, N) { return std::ceil(a); }},
    {"Round", [](N a, N, N) { return a - std::remainder(a, 1.0); }},
    {"Equal", [](N a, N b, N) -> N { return a == b; }},
    {"NotEqual", [](N a, N b, N) -> N { return a != b; }},
    {"Less", [](N a, N b, N) -> N { return a < b; }},
    {"LessEqual", [](N a, N b, N) -> N { return a <= b; }},
    {"Greater", [](N a, N b, N) -> N { return a > b; }},
    {"GreaterEqual", [](N a, N b, N) -> N { return a >= b; }},
    {"LogicalAnd", [](N a, N b, N) -> N { return a != 0 && b != 0; }},
    {"LogicalOr", [](N a, N b, N) -> N { return a != 0 || b != 0; }},
    {"LogicalXor", [](N a, N b, N) -> N { return a != b; }},
    {"LogicalNot", [](N a, N, N) -> N { return a == 0; }},
    {"Cast", [](N a, N, N) { return a; }},
};

/// Whether a shader surely holds the value as the host does. GPUs flush subnormal floats to 0.
bool is_ordinary(double value) {
  return std::abs(value) <= kMaxElements && (value == 0 || std::abs(value) >= std::numeric_limits<float>::min());
}

/// The place in a tensor of `shape` that element `index` of `whole` is broadcast from.
std::size_t broadcast_source(std::int64_t index, const Shape& whole, const Shape& shape) {
  std::size_t source = 0;
  for (int axis = -1, step = 1; axis >= -shape.rank(); index /= whole[axis], step *= shape[axis--]) {
    if (shape[axis] != 1) source += index % whole[axis] * step;
  }
  return source;
}

}  // namespace

Tensors elementwise_on_host(const OpCall& call) {
  const auto* function = std::ranges::find(kHostFunctions, call.op.name, &HostFunction::name);
  const Tensor& sibling = *std::find_if(call.inputs.rbegin(), call.inputs.rend(), std::mem_fn(&Tensor::defined));
  if (function == std::end(kHostFunctions) || !function->dtypes.contains(sibling.dtype())) return {};
  HostTensor result{call.results[0].dtype, call.results[0].shape};
  if (result.dtype == DType::complex64) return {};
  for (std::int64_t index = 0; index < result.shape.elements(); ++index) {
    std::array<double, 3> operands{};
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Tensor& input = call.inputs[i];
      operands[i] = input.defined() ? host_values(input).at(broadcast_source(index, result.shape, input.shape()))
                                    : std::any_cast<const ElementwiseAttrs&>(call.attrs).numbers[i].value();
      if (!is_ordinary(operands[i])) return {};
      if (sibling.dtype() == DType::float32) operands[i] = static_cast<float>(operands[i]);
    }
    const double value = function->apply(operands[0], operands[1], operands[2]);
    if (!is_ordinary(value)) return {};
    if (result.dtype == DType::float32) {
      result.floats.push_back(static_cast<float>(value));
    } else {
      result.ints.push_back(result.dtype == DType::boolean ? int{value != 0} : static_cast<int>(value));
    }
  }
  return {host_tensor(std::move(result), sibling)};
}

}  // namespace fragflow
