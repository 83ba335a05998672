#pragma once

#include <filesystem>
#include <string>

// Text becomes a path only through `FilePath`, and a path becomes text only through `to_utf8`: on Windows, the standard
// library's own conversions use a code page.
#include "fragflow/file_path.h"

namespace fragflow {

/// A path as text, for a message or a file.
std::string to_utf8(const std::filesystem::path& path);

}  // namespace fragflow
