#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "fragflow/gpgpu_program.h"
#include "fragflow/tensor.h"

// How numbers and complex64 tensors reach shaders. Nothing here is recorded.

namespace fragflow {

/// A number as a `float` or an `int`. It gives nothing if an int32 or a bool cannot hold the number exactly.
std::optional<ShaderValue> uniform_of(double number, DType dtype);
/// The same, but it throws `invalid_argument`.
ShaderValue expect_uniform(std::string_view name, double number, DType dtype);

/// The real and the imaginary parts of a complex64 tensor, and back.
std::array<Tensor, 2> split_complex(const Tensor& z);
Tensor join_complex(const Tensor& real, const Tensor& imag);

}  // namespace fragflow
