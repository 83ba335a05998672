/// @file
/// The exception that fragflow throws.

#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// What kind of thing went wrong.
enum class ErrorCode {
  invalid_argument,    ///< A bad argument, shader or file.
  unimplemented,       ///< A valid request for an op, layer or gradient that fragflow lacks.
  resource_exhausted,  ///< Out of memory or disk, or past a documented limit.
  device,              ///< No usable GL device, a driver failure or a lost context.
};

/// The enumerator's name, such as "invalid_argument".
std::string_view to_string(ErrorCode code);

/// The one exception type that fragflow throws. Unless the context was lost, the backend stays usable.
class Error : public std::runtime_error {
 public:
  /// `message` becomes `what()`, with U+FFFD in place of any bytes that are not UTF-8.
  Error(ErrorCode code, const std::string& message);

  /// What kind of thing went wrong; `what()` gives the details.
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace fragflow
FRAGFLOW_API_END
