#pragma once

#include <any>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/gpgpu_program.h"

// The elementwise table as GLSL, for fusing a chain of kernels into one `Formula`.

namespace fragflow {

/// A scalar in a formula: a `float` for float32, an `int` for int32 and bool.
struct Term {
  std::string expression;
  DType dtype = DType::float32;
};

/// Whether `elementwise_term` knows the kernel: the rows of the table, and Cast. All their inputs broadcast.
bool is_elementwise(std::string_view kernel_name);

/// What the kernel computes from `inputs`, which come in the order of its `KernelConfig`. Their expressions may be
/// repeated, so they should be variables or `$uniforms`. `attrs` is what the kernel's parser gave, or empty for the
/// defaults; the term reads them from entries that it appends to `uniforms`, named "number" and their position.
/// Each input passes through `opaque_copy`, so a chain of terms gives what its kernels give one by one.
/// It gives nothing for inputs that the kernel refuses and for complex64: run the kernel by itself then.
std::optional<Term> elementwise_term(std::string_view kernel_name, std::span<const Term> inputs, const std::any& attrs,
                                     std::vector<ShaderParameter>& uniforms);

}  // namespace fragflow
