#pragma once

#include <string_view>

#include "fragflow/reduce.h"

// Integer arithmetic as model files define it, on the int32 that holds all their integer types.

namespace fragflow {

/// `x` in a type of fewer than 32 bits, which wraps round.
Tensor wrapped_integers(const Tensor& x, int bits, bool is_unsigned);
/// `x`, but a run in which `fits` is anywhere false throws. Unless that is on the host, it costs one readback.
Tensor checked_integers(const Tensor& x, const Tensor& fits, std::string_view type_name);

/// Rounded towards 0.
Tensor truncated(const Tensor& x);
/// `b`. An integer 0 in it is an error, where the host can see it.
const Tensor& checked_divisor(const Tensor& b);
/// Division and its remainder as in C, for floats too.
Tensor truncated_quotient(const Tensor& a, const Tensor& b);
Tensor truncated_remainder(const Tensor& a, const Tensor& b);
/// `x >> count` with the sign kept, for a count from 0 to 31.
Tensor shifted_right(const Tensor& x, const Tensor& count);

/// As `mean`, but that of integers is exact, and rounded towards 0.
Tensor mean_in_dtype(const Tensor& x, const Axes& axes, bool keep_dims);

}  // namespace fragflow
