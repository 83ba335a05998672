/// @file
/// The library's version.

#pragma once

#include <string_view>

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The version of the library that the program runs with, such as "0.2.0".
std::string_view version();

}  // namespace fragflow
FRAGFLOW_API_END
