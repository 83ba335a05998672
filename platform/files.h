#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>

// What the standard library cannot do with files, or does wrongly on some system.

namespace fragflow::platform {

/// fragflow's folder in the user's cache folder, or nothing if the user has none.
std::optional<std::filesystem::path> user_cache_folder();

/// The absolute path with its links followed, as far as it exists. Throws a `filesystem_error`.
std::filesystem::path real_path(const std::filesystem::path& path);

/// When a file was last written, in the finest unit that the system has. 0 if it is missing.
std::int64_t write_time(const std::filesystem::path& path);

/// Opens a file that must not exist yet, to write bytes. Null, with `errno` set, if it fails.
std::FILE* create_file(const std::filesystem::path& path);

/// Waits until the disk has what was flushed. False, with `errno` set, if it fails.
bool sync_file(std::FILE* file);

/// Renames a file in one step, over any that has the new name.
std::error_code replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Whether a write failed for want of space.
bool is_disk_full(std::error_code cause);

}  // namespace fragflow::platform
