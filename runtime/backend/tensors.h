#pragma once

#include <exception>

#include "fragflow/backend.h"
#include "programs/tuning.h"
#include "runtime/backend/formula.h"
#include "runtime/backend/width.h"

// What kernels do with tensors below the tape: nothing here is recorded.

namespace fragflow {

/// Thrown where code needs the values of a tensor that is only being traced. The planner then leaves that code whole,
/// to run when the values are there.
struct NeedsValues : std::exception {
  const char* what() const noexcept override { return "a tensor has no values while it is traced"; }
};

/// Draws a program. An empty output draws nothing. With no inputs, name the backend.
Tensor run(const GPGPUProgram& program, const Tensors& inputs);
Tensor run(const Backend& backend, const GPGPUProgram& program, const Tensors& inputs = {});

/// Draws a program through an epilogue, which may be null. The result has `shape`, which the epilogue's operands must
/// broadcast to. Its element count is that of the program's output, and with an epilogue so is its last axis.
Tensor run(const GPGPUProgram& program, const Tensors& inputs, const Formula* epilogue, const Shape& shape);

/// Uploads row-major 32-bit words, as many as the shape needs.
Tensor upload_words(const Backend& backend, const Shape& shape, DType dtype, const void* words, Width width);

/// The same values under another shape. It never draws: a program that cannot read the layout repacks it then.
Tensor view_as(const Tensor& tensor, const Shape& shape);

/// The same words under another dtype, without a draw: bool as int32 and back (the values must be 0 or 1), complex64
/// as float32 with a last axis of 2 added, and back. Programs never see complex64.
Tensor reinterpret(const Tensor& tensor, DType dtype);

Width width_of(const Tensor& tensor);

/// The tuning in force on the tensor's backend.
const Tuning& tuning_of(const Tensor& tensor);

}  // namespace fragflow
