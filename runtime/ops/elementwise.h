#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/elementwise.h"
#include "fragflow/gpgpu_program.h"
#include "runtime/core/op_def.h"

// The rows of the elementwise table as ops, and as GLSL for fusing a chain of them into one `Formula`.

namespace fragflow {

/// The op of the row with this name.
const OpDef& elementwise_op(std::string_view name);

/// The attrs of every row: the operands that are numbers, by position. Such an input is an undefined tensor.
struct ElementwiseAttrs {
  std::array<std::optional<double>, 3> numbers{};
};

/// Applies a row. The operands are its inputs, then its attrs.
Tensor elementwise(std::string_view name, std::initializer_list<Operand> operands);

/// The values of `forward`, with the gradient of `backward`.
inline Tensor straight_through(const Tensor& forward, const Tensor& backward) {
  return elementwise("_StraightThrough", {forward, backward});
}

struct CastAttrs {
  DType dtype = DType::float32;
};
extern const OpDef kCast, kAddN;

/// A scalar in a formula: a `float` for float32, an `int` for int32 and bool.
struct Term {
  std::string expression;
  DType dtype = DType::float32;
  /// Whether a driver can tell nothing about it.
  bool is_opaque = false;
};
/// One for each operand that is a tensor.
using Terms = std::array<std::optional<Term>, 3>;

/// What an op with `Fusion::elementwise` computes from inputs that its `infer` accepts. Their expressions may be
/// repeated, so they should be variables or `$uniforms`. Numbers become entries that it appends to `uniforms`.
/// Inputs are made opaque, so a chain of terms gives what its ops give one by one.
Term elementwise_term(const OpDef& op, Terms inputs, const std::any& attrs, std::vector<ShaderParameter>& uniforms);

/// A scalar on the host as a uniform's value.
ShaderValue scalar_uniform(const Tensor& scalar);

}  // namespace fragflow
