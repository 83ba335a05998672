/// @file
/// The types of a tensor's elements.

#pragma once

#include <string_view>

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The type of a tensor's elements.
enum class DType { float32, int32, boolean, complex64 };

/// TensorFlow's name for the type: "float32", "int32", "bool" or "complex64".
std::string_view to_string(DType dtype);

}  // namespace fragflow
FRAGFLOW_API_END
