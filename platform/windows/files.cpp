#include "platform/files.h"

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <string>

#include "platform/windows/win32.h"

namespace fragflow::platform {
namespace {

/// Calls a function that fills a buffer, or else gives the size that it needs. Empty if it fails.
template <typename Fill>
std::wstring text_from(Fill fill) {
  std::wstring text(fill(nullptr, 0), L'\0');
  const DWORD length = text.empty() ? 0 : fill(text.data(), static_cast<DWORD>(text.size()));
  text.resize(length < text.size() ? length : 0);
  return text;
}

/// Where an existing file or folder really is. MinGW's `canonical` follows no link or junction.
std::optional<std::filesystem::path> final_path(const std::filesystem::path& path) {
  HANDLE file = CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return {};
  const std::wstring name =
      text_from([&](wchar_t* text, DWORD size) { return GetFinalPathNameByHandleW(file, text, size, 0); });
  CloseHandle(file);
  constexpr std::wstring_view kShare = LR"(\\?\UNC\)";
  constexpr std::wstring_view kDrive = LR"(\\?\)";
  if (name.starts_with(kShare)) return LR"(\\)" + name.substr(kShare.size());
  if (name.starts_with(kDrive)) return name.substr(kDrive.size());
  return path;  // A device has no such name, nor has a file on some RAM disks.
}

}  // namespace

std::optional<std::filesystem::path> user_cache_folder() {
  const std::filesystem::path folder =
      text_from([](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(L"LOCALAPPDATA", text, size); });
  if (!folder.is_absolute()) return {};
  return folder / "fragflow";
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  const std::filesystem::path whole = absolute(path);
  if (const std::optional<std::filesystem::path> found = final_path(whole)) return *found;
  return whole.has_relative_path() ? real_path(whole.parent_path()) / whole.filename() : whole;
}

// MinGW's `last_write_time` counts whole seconds.
std::int64_t write_time(const std::filesystem::path& path) {
  WIN32_FILE_ATTRIBUTE_DATA file{};
  if (GetFileAttributesExW(real_path(path).c_str(), GetFileExInfoStandard, &file) == FALSE) return 0;
  return std::int64_t{file.ftLastWriteTime.dwHighDateTime} << 32 | file.ftLastWriteTime.dwLowDateTime;
}

// The C library that MinGW links to has no mode "x".
std::FILE* create_file(const std::filesystem::path& path) {
  const int file =
      _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  if (file < 0) return nullptr;
  std::FILE* stream = _fdopen(file, "wb");
  if (stream == nullptr) _close(file);
  return stream;
}

bool sync_file(std::FILE* file) { return _commit(_fileno(file)) == 0; }

// A file that is open cannot be replaced, and virus scanners, indexers and other loads hold one for a moment.
std::error_code replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  const DWORD old = GetFileAttributesW(to.c_str());
  if (old != INVALID_FILE_ATTRIBUTES && (old & FILE_ATTRIBUTE_READONLY) != 0) {
    return std::make_error_code(std::errc::permission_denied);  // No wait would help.
  }
  constexpr DWORD kLongestPauseMs = 1024;
  for (DWORD pause = 1;; pause *= 2) {
    if (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != FALSE) return {};
    const std::error_code cause = last_error();
    const bool may_be_open = cause.value() == ERROR_ACCESS_DENIED || cause.value() == ERROR_SHARING_VIOLATION;
    if (!may_be_open || pause > kLongestPauseMs) return cause;
    Sleep(pause);
  }
}

bool is_disk_full(std::error_code cause) {
  return cause == std::errc::no_space_on_device || cause == std::errc::file_too_large;
}

}  // namespace fragflow::platform
