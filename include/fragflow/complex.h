/// @file
/// Making and taking apart complex tensors.
///
/// complex64 tensors also take `+`, `-`, `*`, `/`, `==`, `!=`, `abs`, `where`, `sum`, `mean` and `cast`.

#pragma once

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A complex64 tensor from two float32 ones, which broadcast.
Tensor complex(const Tensor& real, const Tensor& imag);
/// The real parts.
Tensor real(const Tensor& z);
/// The imaginary parts.
Tensor imag(const Tensor& z);
/// The complex conjugates.
Tensor conj(const Tensor& z);

}  // namespace fragflow
FRAGFLOW_API_END
