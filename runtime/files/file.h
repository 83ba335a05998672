#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "base/paths.h"

// Every error here starts with the file's path.

namespace fragflow {

/// The largest file of tensors: 8 GiB, the size of the largest float32 tensor, and room for a header.
inline constexpr std::int64_t kMaxFileBytes = (std::int64_t{1} << 33) + (1 << 20);

/// A whole regular file. One of more than `max_bytes` is refused unread, as `resource_exhausted`.
std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes = kMaxFileBytes);

/// The first bytes of one, or all if it has fewer.
std::string read_file_start(const std::filesystem::path& path, std::size_t count);

/// Calls `parse` on a file's bytes, and puts the path in front of its errors.
template <typename Parse>
auto parse_file(const std::filesystem::path& path, Parse parse, std::int64_t max_bytes = kMaxFileBytes) {
  const std::string bytes = read_file(path, max_bytes);
  try {
    return parse(bytes);
  } catch (const Error& error) {
    throw within(to_utf8(path), error);
  }
}

/// Writes beside `path`, making its folder if need be, and replaces `path` only in `commit`.
/// Until then a kill, a full disk or an exception leaves the old file whole.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  /// Ends the writing, with all bytes on the disk. To replace several files, close them all before the first `commit`.
  void close();
  void commit();

 private:
  [[noreturn]] void fail(std::error_code cause) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
};

/// Writes a whole file through an `AtomicFile`.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace fragflow
