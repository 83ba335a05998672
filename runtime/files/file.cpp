#include "runtime/files/file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <utility>

#include "base/errors.h"

namespace fragflow {
namespace {

std::error_code last_system_error() { return {errno, std::generic_category()}; }

std::string read_up_to(const std::filesystem::path& path, std::uintmax_t count, std::int64_t max_bytes) {
  const auto unreadable = [&](std::error_code cause) {
    const bool is_special = cause == std::errc::not_supported;
    return invalid_argument("{}: cannot read it: {}", path.string(),
                            is_special ? "Not a regular file" : cause.message());
  };
  std::error_code cause;
  const std::uintmax_t size = std::min(std::filesystem::file_size(path, cause), count);
  if (cause) throw unreadable(cause);
  if (size > static_cast<std::uintmax_t>(max_bytes)) {
    throw resource_exhausted("{}: it has {} bytes, and the limit is {}", path.string(), size, max_bytes);
  }
  std::ifstream file{path, std::ios::binary};
  if (!file) throw unreadable(last_system_error());
  std::string bytes(size, '\0');
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) {
    throw unreadable(std::make_error_code(std::errc::io_error));
  }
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
    target_ = fs::weakly_canonical(fs::absolute(path_));
    const fs::file_status old = fs::status(target_);
    if (!target_.has_filename() || (fs::exists(old) && !fs::is_regular_file(old))) {
      throw invalid_argument("{}: cannot write it: Not a regular file", path_.string());
    }
    fs::create_directories(target_.parent_path());
    std::random_device random;
    temporary_ = target_.parent_path() / fmt::format(".fragflow-{:08x}{:08x}.tmp", random(), random());
    file_ = std::fopen(temporary_.c_str(), "wbx");
    if (file_ == nullptr) fail(last_system_error());
    std::error_code unsupported;  // Not every file system has permissions.
    if (fs::exists(old)) fs::permissions(temporary_, old.permissions(), unsupported);
  } catch (const fs::filesystem_error& error) {
    fail(error.code());
  }
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  std::error_code ignored;
  if (!temporary_.empty()) std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail(last_system_error());
}

void AtomicFile::close() {
  if (file_ == nullptr) return;
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail(last_system_error());
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail(last_system_error());
}

void AtomicFile::commit() {
  close();
  std::error_code cause;
  std::filesystem::rename(temporary_, target_, cause);
  if (cause) fail(cause);
  temporary_.clear();
}

void AtomicFile::fail(std::error_code cause) const {
  const bool is_full = cause.value() == ENOSPC || cause.value() == EDQUOT || cause.value() == EFBIG;
  throw Error{is_full ? ErrorCode::resource_exhausted : ErrorCode::invalid_argument,
              fmt::format("{}: cannot write it: {}", path_.string(), cause.message())};
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file{path};
  file.write(bytes);
  file.commit();
}

}  // namespace fragflow
