#pragma once

#include <array>
#include <string_view>

#include "fragflow/gpgpu_program.h"
#include "fragflow/tensor.h"

// How numbers and complex64 tensors reach shaders. Nothing here is recorded.

namespace fragflow {

/// A number as a `float` or an `int`. Throws if an int32 or a bool cannot hold the number exactly.
ShaderValue expect_uniform(std::string_view name, double number, DType dtype);

/// The real and the imaginary parts of a complex64 tensor, and back.
std::array<Tensor, 2> split_complex(const Tensor& z);
Tensor join_complex(const Tensor& real, const Tensor& imag);

}  // namespace fragflow
