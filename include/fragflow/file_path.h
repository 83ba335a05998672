/// @file
/// Paths whose text is UTF-8 on every system.

#pragma once

#include <concepts>
#include <filesystem>
#include <string_view>
#include <type_traits>

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// A path that takes `char` text as UTF-8. On Windows, `std::filesystem::path` takes it in a code page that depends on
/// the compiler.
class Utf8Path : public std::filesystem::path {
 public:
  Utf8Path() = default;
  /// From anything that makes a plain path. On Windows, `char` text that is not UTF-8 is an `invalid_argument`.
  template <std::convertible_to<std::filesystem::path> Source>
  Utf8Path(const Source& source) : std::filesystem::path{read(source)} {}

  /// Appends a name in UTF-8.
  template <std::convertible_to<std::string_view> Name>
  Utf8Path operator/(const Name& name) const {
    return static_cast<const std::filesystem::path&>(*this) / decode(name);
  }

 private:
  static std::filesystem::path decode(std::string_view text);

  template <typename Source>
  static std::filesystem::path read(const Source& source) {
    if constexpr (std::is_convertible_v<const Source&, std::string_view>) {
      return decode(source);
    } else {
      return source;
    }
  }
};

/// How every function and option takes a path, so that `char` text is UTF-8 on all systems.
using FilePath =
    std::conditional_t<std::is_same_v<std::filesystem::path::value_type, char>, std::filesystem::path, Utf8Path>;

}  // namespace fragflow
FRAGFLOW_API_END
