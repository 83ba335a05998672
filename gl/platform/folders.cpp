#include "gl/platform/folders.h"

#include <cstdlib>

namespace fragflow::gl {

std::optional<std::filesystem::path> user_cache_folder() {
  // The XDG specification says to ignore a relative path.
  const auto absolute = [](const char* value) { return value != nullptr && value[0] == '/'; };
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); absolute(cache))
    return std::filesystem::path{cache} / "fragflow";
  if (const char* home = std::getenv("HOME"); absolute(home)) return std::filesystem::path{home} / ".cache/fragflow";
  return {};
}

}  // namespace fragflow::gl
