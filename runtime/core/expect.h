#pragma once

#include <string_view>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/tensor.h"
#include "runtime/core/dtypes.h"

// Argument checks. Each error has the argument's name, what it was and what was expected.

namespace fragflow {

void expect_shape(std::string_view name, const Tensor& tensor, const Shape& expected);
/// As `check_shape`, but a length may be unknown while a model with such lengths is traced.
void expect_lengths(std::string_view name, const Shape& shape);
void expect_rank(std::string_view name, const Shape& shape, int rank);
void expect_min_rank(std::string_view name, const Shape& shape, int rank);
void expect_dtype(std::string_view name, const Tensor& tensor, DTypes expected);
void expect_at_least(std::string_view name, std::int64_t value, std::int64_t least);
/// Throws unless a list has an entry for each of `rank` axes.
void expect_one_per_axis(std::string_view name, std::size_t entries, int rank);
/// Throws unless an index that was read back is at least 0 and below `limit`.
void expect_entry_below(std::string_view name, std::size_t position, int entry, int limit);
/// Gives back the length of a list that the host is about to build, or throws if a few numbers ask for too long a one.
int expect_host_entries(std::string_view name, std::int64_t entries);
/// Throws if `dtype` is int32 and `number` is outside its range.
void expect_fits(std::string_view name, double number, DType dtype);

}  // namespace fragflow
