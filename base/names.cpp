#include <array>

#include "fragflow/dtype.h"
#include "fragflow/error.h"

namespace fragflow {

std::string_view to_string(DType dtype) {
  constexpr std::array kNames{"float32", "int32", "bool", "complex64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::string_view to_string(ErrorCode code) {
  constexpr std::array kNames{"invalid_argument", "unimplemented", "resource_exhausted", "device"};
  return kNames.at(static_cast<std::size_t>(code));
}

}  // namespace fragflow
