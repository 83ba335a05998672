#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fragflow/gpgpu_program.h"
#include "fragflow/tensor.h"
#include "runtime/backend/width.h"

namespace fragflow {

/// Elementwise maths as scalar GLSL. It runs alone through `evaluate`, or as the epilogue of another program, where
/// `value` holds what that program computed:
///
///   evaluate({.operands = {{"x", x}, {"dy", dy}}, .uniforms = {{"rate", 0.1F}}, .code = "result = x - $rate * dy;"})
struct Formula {
  /// A float32 operand is a `float` in the code; int32 and bool (0 or 1) are `int`. Operands broadcast.
  struct Operand {
    std::string name;
    Tensor tensor;
    /// If set, the tensor is a matrix, and the operand is this row of it.
    std::optional<int> row{};

    Shape shape() const { return row ? Shape{tensor.shape()[1]} : tensor.shape(); }
  };
  struct Result {
    std::string name = "result";
    DType dtype = DType::float32;
  };

  /// Names the program in profiles and dumps. It is no part of the cache key.
  std::string name = "ElementwiseProgram";
  /// At most `kMaxOperands`.
  std::vector<Operand> operands{};
  std::vector<ShaderParameter> uniforms{};
  /// Statements without loops that assign every result. They may call the guarded functions of glsl/library.h.
  std::string code{};
  /// An epilogue has exactly one.
  std::vector<Result> results = {Result{}};
  /// How the results take their width from the operands, where it runs alone.
  WidthRule width = WidthRule::follows;

  /// ES 3.0 promises 16 samplers, and an epilogue shares them with its program.
  static constexpr int kMaxOperands = 12;
};

/// Runs a formula with one result over the broadcast shape of its operands, of which it needs at least one.
Tensor evaluate(const Formula& formula);

/// Runs a formula with one result, and an epilogue on that, in one draw if they have few enough operands. The epilogue
/// may be null. Their names must differ.
Tensor evaluate_through(Formula formula, const Formula* epilogue);

/// Runs an epilogue in a draw of its own, on values that are already computed.
Tensor evaluate_after(const Tensor& values, Formula epilogue);

/// The same as `evaluate` for several results, in one draw where the device has the draw buffers.
Tensors evaluate_all(const Formula& formula);

}  // namespace fragflow
