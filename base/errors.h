#pragma once

#include <fmt/format.h>

#include <string_view>
#include <vector>

#include "fragflow/dtype.h"
#include "fragflow/error.h"
#include "fragflow/shape.h"

// Shapes and dtypes format as their `to_string`. For a list of ints, format `Shape{list}`.
template <>
struct fmt::formatter<fragflow::Shape> : formatter<std::string_view> {
  auto format(const fragflow::Shape& shape, format_context& out) const {
    return formatter<std::string_view>::format(to_string(shape), out);
  }
};

template <>
struct fmt::formatter<fragflow::DType> : formatter<std::string_view> {
  auto format(fragflow::DType dtype, format_context& out) const {
    return formatter<std::string_view>::format(to_string(dtype), out);
  }
};

namespace fragflow {

template <typename... Args>
[[nodiscard]] Error invalid_argument(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::invalid_argument, fmt::vformat(format, fmt::make_format_args(args...))};
}

template <typename... Args>
[[nodiscard]] Error unimplemented(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::unimplemented, fmt::vformat(format, fmt::make_format_args(args...))};
}

template <typename... Args>
[[nodiscard]] Error resource_exhausted(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::resource_exhausted, fmt::vformat(format, fmt::make_format_args(args...))};
}

template <typename... Args>
[[nodiscard]] Error device_error(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::device, fmt::vformat(format, fmt::make_format_args(args...))};
}

/// The same error, with the op, node or file that it happened in put in front.
[[nodiscard]] inline Error within(std::string_view place, const Error& error) {
  return {error.code(), fmt::format("{}: {}", place, error.what())};
}

}  // namespace fragflow
