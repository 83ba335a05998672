#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fragflow/elementwise.h"
#include "runtime/ops/kernel.h"

namespace fragflow {

/// One row of the elementwise table. It yields a kernel, its gradient, and a term for fusion.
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
  /// As in a `KernelConfig`. A number may stand in for one with a "?". "condition" is bool, and the rest share a dtype.
  std::vector<std::string_view> inputs;
  std::vector<Form> forms;
  /// One for each input, or none if the result is piecewise constant.
  std::vector<Partial> partials{};
  std::vector<Attr> attrs{};
};

/// The attrs of every row: the operands that are numbers, by position.
struct ElementwiseAttrs {
  std::array<std::optional<double>, 3> numbers{};
};

/// The two halves of the table.
std::span<const ElementwiseOp> arithmetic_ops();
std::span<const ElementwiseOp> activation_ops();

/// Runs and records a row's kernel. The operands are its inputs, then its attrs.
Tensor elementwise(std::string_view name, std::initializer_list<Operand> operands);

}  // namespace fragflow
