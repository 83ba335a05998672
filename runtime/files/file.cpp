#include "runtime/files/file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <utility>

#include "base/errors.h"
#include "base/paths.h"
#include "platform/files.h"

namespace fragflow {
namespace {

/// Some C libraries count the bytes of one read or write in an int.
constexpr std::size_t kMaxBytesInACall = 1 << 30;

std::error_code last_system_error() { return {errno, std::generic_category()}; }

std::string read_up_to(const std::filesystem::path& path, std::uintmax_t count, std::int64_t max_bytes) {
  const auto unreadable = [&](std::error_code cause) {
    const bool is_special = cause == std::errc::not_supported;
    return invalid_argument("{}: cannot read it: {}", to_utf8(path),
                            is_special ? "Not a regular file" : cause.message());
  };
  std::error_code cause;
  const std::uintmax_t size = std::min(std::filesystem::file_size(path, cause), count);
  if (cause) throw unreadable(cause);
  if (size > static_cast<std::uintmax_t>(max_bytes)) {
    throw resource_exhausted("{}: it has {} bytes, and the limit is {}", to_utf8(path), size, max_bytes);
  }
  std::ifstream file{path, std::ios::binary};
  if (!file) throw unreadable(last_system_error());
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at < bytes.size(); at += kMaxBytesInACall) {
    file.read(&bytes[at], static_cast<std::streamsize>(std::min(bytes.size() - at, kMaxBytesInACall)));
  }
  if (!file) throw unreadable(std::make_error_code(std::errc::io_error));
  return bytes;
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  return read_up_to(path, UINTMAX_MAX, max_bytes);
}

std::string read_file_start(const std::filesystem::path& path, std::size_t count) {
  return read_up_to(path, count, kMaxFileBytes);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_{std::move(path)} {
  namespace fs = std::filesystem;
  try {
    // Through a link, it is the file behind it that gets replaced.
    target_ = platform::real_path(path_);
    const fs::file_status old = fs::status(target_);
    if (!target_.has_filename() || (fs::exists(old) && !fs::is_regular_file(old))) {
      throw invalid_argument("{}: cannot write it: Not a regular file", to_utf8(path_));
    }
    fs::create_directories(target_.parent_path());
    std::random_device random;
    temporary_ = target_.parent_path() / fmt::format(".fragflow-{:08x}{:08x}.tmp", random(), random());
    file_ = platform::create_file(temporary_);
    if (file_ == nullptr) fail(last_system_error());
    std::error_code unsupported;  // Not every file system has permissions.
    if (fs::exists(old)) fs::permissions(temporary_, old.permissions(), unsupported);
  } catch (const fs::filesystem_error& error) {
    fail(error.code());
  }
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (temporary_.empty()) return;
  std::error_code ignored;
  // It has the old file's permissions, and Windows removes no file that is read-only.
  std::filesystem::permissions(temporary_, std::filesystem::perms::owner_write, std::filesystem::perm_options::add,
                               ignored);
  std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += kMaxBytesInACall) {
    const std::string_view piece = bytes.substr(at, kMaxBytesInACall);
    if (std::fwrite(piece.data(), 1, piece.size(), file_) != piece.size()) fail(last_system_error());
  }
}

void AtomicFile::close() {
  if (file_ == nullptr) return;
  if (std::fflush(file_) != 0 || !platform::sync_file(file_)) fail(last_system_error());
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail(last_system_error());
}

void AtomicFile::commit() {
  close();
  if (const std::error_code cause = platform::replace_file(temporary_, target_)) fail(cause);
  temporary_.clear();
}

void AtomicFile::fail(std::error_code cause) const {
  throw Error{platform::is_disk_full(cause) ? ErrorCode::resource_exhausted : ErrorCode::invalid_argument,
              fmt::format("{}: cannot write it: {}", to_utf8(path_), cause.message())};
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file{path};
  file.write(bytes);
  file.commit();
}

}  // namespace fragflow
