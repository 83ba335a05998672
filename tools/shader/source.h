#pragma once

#include <string>
#include <string_view>

namespace fragflow::tools {

/// A shader as an editor saves it, as `user_code` with the same line numbers. It loses its byte-order mark, its
/// `#version` and its default precisions, which the compiler supplies. Throws for what a driver would take in silence,
/// or report far from its cause.
std::string user_code_of(std::string_view saved);

}  // namespace fragflow::tools
