#pragma once

#include <string_view>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/tensor.h"
#include "runtime/core/dtypes.h"

// Argument checks. Each throws `invalid_argument` with the argument's name, what it was and what was expected.

namespace fragflow {

void expect_shape(std::string_view name, const Tensor& tensor, const Shape& expected);
/// As `check_shape`, but a length may be unknown while a model with such lengths is traced.
void expect_lengths(std::string_view name, const Shape& shape);
void expect_rank(std::string_view name, const Shape& shape, int rank);
void expect_min_rank(std::string_view name, const Shape& shape, int rank);
void expect_dtype(std::string_view name, const Tensor& tensor, DTypes expected);
void expect_at_least(std::string_view name, std::int64_t value, std::int64_t least);

}  // namespace fragflow
