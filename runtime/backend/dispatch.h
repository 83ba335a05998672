#pragma once

#include <optional>

#include "runtime/backend/formula.h"
#include "runtime/backend/storage.h"

namespace fragflow {

/// The epilogue of one draw.
struct EpilogueCall {
  const Formula& formula;
  /// What the operands broadcast to, and each operand's shape for that.
  Shape shape;
  std::vector<Shape> operand_shapes;
  /// The results that this draw writes.
  std::size_t first_result = 0;
  std::size_t results = 1;
};

/// The one way to a draw: checks a program against its inputs and the device, repacks what it cannot read, and gives a
/// tensor of `shape` for each result. With a `format`, they are stored in that, whatever their width.
Tensors dispatch(Engine& engine, const ProgramSpec& spec, const Tensors& inputs, const EpilogueCall* epilogue,
                 const Shape& shape, std::optional<gl::Format> format = {});

/// Draws a program of one input and a block of 1 over an area of one of the application's textures. Needs a scope.
void dispatch_to_host(Engine& engine, const ProgramSpec& spec, const Tensor& input, unsigned texture,
                      const gl::Area& area);

/// A copy of a float32 tensor in another format, with the same width.
Tensor stored_as(const Tensor& tensor, gl::Format format);

/// The same values on the GPU, at least `Width::full` wide, with an id of their own.
Tensor with_full_precision(const Tensor& tensor);

/// Under `BackendOptions::find_nan`, throws if an output holds a NaN and no input does.
void find_new_nan(const Tensors& inputs, const Tensors& outputs);

}  // namespace fragflow
