#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/ops/elementwise.h"

namespace fragflow {

/// One row of the elementwise table. It yields an `OpDef`, and a term for fusion.
struct ElementwiseOp {
  /// What the op computes for some dtypes, as GLSL over the operands' names. complex64 is a `vec2`.
  struct Form {
    DTypes dtypes;
    std::string_view expression;
    /// By default that of the operands.
    std::optional<DType> result{};
  };

  /// What a partial derivative is computed from. Only the values that it lists are set.
  struct Saved {
    const Tensor& dy;
    Operand a = 0;  ///< The operands in order.
    Operand b = 0;
    Operand c = 0;
    Tensor x{};  ///< The first operand, where it cannot be a number.
    Tensor y{};  ///< The result.
  };

  /// The gradient for one input.
  struct Partial {
    /// The letters of the members of `Saved` that it reads, other than `dy`.
    std::string_view reads{};
    /// Null means zeros.
    Tensor (*gradient)(const Saved&) = nullptr;
  };

  /// An operand that follows the inputs, and is always a number.
  struct Attr {
    std::string_view name;
    std::optional<double> fallback{};
  };

  std::string_view name;
  /// As in an `OpDef`. A number may stand in for one with a "?". "condition" is bool, and the rest share a dtype.
  std::vector<std::string_view> inputs;
  std::vector<Form> forms;
  /// One for each input, or none if the result is piecewise constant.
  std::vector<Partial> partials{};
  std::vector<Attr> attrs{};
  WidthRule width = WidthRule::follows;
};

/// Marks a row whose results soon leave the range of a half float.
inline ElementwiseOp widening(ElementwiseOp row) {
  row.width = WidthRule::widens;
  return row;
}

/// The two halves of the table.
std::span<const ElementwiseOp> arithmetic_ops();
std::span<const ElementwiseOp> activation_ops();

/// The `OpDef::on_host` of every row, and of Cast.
Tensors elementwise_on_host(const OpCall& call);

}  // namespace fragflow
