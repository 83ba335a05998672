/// @file
/// Fourier transforms.
///
/// Discrete Fourier transforms along the last axis, of any length n, in time n log n.

#pragma once

#include <optional>

#include "fragflow/tensor.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The transform of complex64 values: `y[k] = sum over j of x[j] exp(-2 pi i j k / n)`.
Tensor fft(const Tensor& x);
/// The inverse of `fft`.
Tensor ifft(const Tensor& x);
/// The first `length / 2 + 1` terms of the transform of float32 values, first cut or padded with zeros to `length`.
Tensor rfft(const Tensor& x, std::optional<int> length = {});
/// The inverse of `rfft`. By default, `length` is `2 * (n - 1)`.
Tensor irfft(const Tensor& x, std::optional<int> length = {});

}  // namespace fragflow
FRAGFLOW_API_END
