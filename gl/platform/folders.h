#pragma once

#include <filesystem>
#include <optional>

namespace fragflow::gl {

/// `$XDG_CACHE_HOME/fragflow`, or `~/.cache/fragflow`, or nothing if the user has no home.
std::optional<std::filesystem::path> user_cache_folder();

}  // namespace fragflow::gl
