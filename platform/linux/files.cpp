#include "platform/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace fragflow::platform {

std::optional<std::filesystem::path> user_cache_folder() {
  // The XDG specification says to ignore a relative path.
  const auto absolute = [](const char* value) { return value != nullptr && value[0] == '/'; };
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); absolute(cache))
    return std::filesystem::path{cache} / "fragflow";
  if (const char* home = std::getenv("HOME"); absolute(home)) return std::filesystem::path{home} / ".cache/fragflow";
  return {};
}

std::filesystem::path real_path(const std::filesystem::path& path) { return weakly_canonical(absolute(path)); }

std::int64_t write_time(const std::filesystem::path& path) {
  std::error_code missing;
  const std::filesystem::file_time_type time = last_write_time(path, missing);
  return missing ? 0 : time.time_since_epoch().count();
}

std::FILE* create_file(const std::filesystem::path& path) { return std::fopen(path.c_str(), "wbx"); }

bool sync_file(std::FILE* file) { return fsync(fileno(file)) == 0; }

std::error_code replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code cause;
  std::filesystem::rename(from, to, cause);
  return cause;
}

bool is_disk_full(std::error_code cause) {
  return cause.value() == ENOSPC || cause.value() == EDQUOT || cause.value() == EFBIG;
}

}  // namespace fragflow::platform
