#include "runtime/core/expect.h"

#include <algorithm>
#include <limits>

#include "runtime/core/recorder.h"

namespace fragflow {

std::string to_string(DTypes dtypes) {
  std::string names;
  for (const DType dtype : {DType::float32, DType::int32, DType::boolean, DType::complex64}) {
    if (dtypes.contains(dtype)) names += fmt::format("{}{}", names.empty() ? "" : ", ", dtype);
  }
  return names;
}

void expect_shape(std::string_view name, const Tensor& tensor, const Shape& expected) {
  if (!shapes_match(tensor.shape(), expected))
    throw invalid_argument("{} has shape {}, expected {}", name, tensor.shape(), expected);
}

void expect_lengths(std::string_view name, const Shape& shape) {
  if (!tracing().allows_unknown_lengths) return check_shape(name, shape);
  std::vector<int> least = shape.dims();
  std::ranges::replace(least, kUnknownLength, 1);
  check_shape(name, least);
}

void expect_rank(std::string_view name, const Shape& shape, int rank) {
  if (shape.rank() != rank) {
    throw invalid_argument("{} has shape {} of rank {}, expected rank {}", name, shape, shape.rank(), rank);
  }
}

void expect_min_rank(std::string_view name, const Shape& shape, int rank) {
  if (shape.rank() < rank) {
    throw invalid_argument("{} has shape {} of rank {}, expected rank {} or more", name, shape, shape.rank(), rank);
  }
}

void expect_dtype(std::string_view name, const Tensor& tensor, DTypes expected) {
  if (!expected.contains(tensor.dtype())) {
    throw invalid_argument("{} has dtype {}, expected {}", name, tensor.dtype(), to_string(expected));
  }
}

void expect_at_least(std::string_view name, std::int64_t value, std::int64_t least) {
  if (value < least) throw invalid_argument("{} is {}, expected {} or more", name, value, least);
}

void expect_one_per_axis(std::string_view name, std::size_t entries, int rank) {
  if (entries != static_cast<std::size_t>(rank)) {
    throw invalid_argument("{} has length {}, expected {}: one entry for each axis", name, entries, rank);
  }
}

void expect_entry_below(std::string_view name, std::size_t position, int entry, int limit) {
  if (entry < 0 || entry >= limit) {
    throw invalid_argument("entry {} of {} is {}, expected 0 or more and below {}", position, name, entry, limit);
  }
}

int expect_host_entries(std::string_view name, std::int64_t entries) {
  constexpr int kMaxHostEntries = 1 << 27;
  if (entries > kMaxHostEntries) {
    throw resource_exhausted("{} would have {} entries, past the limit of {}", name, entries, kMaxHostEntries);
  }
  return static_cast<int>(entries);
}

void expect_fits(std::string_view name, double number, DType dtype) {
  using Limits = std::numeric_limits<int>;
  if (dtype == DType::int32 && !(number >= Limits::min() && number <= Limits::max())) {
    throw invalid_argument("{} is {}, expected a value within int32", name, number);
  }
}

}  // namespace fragflow
