#include "platform/process.h"

#include <fmt/core.h>

#include <cstdlib>

#include "platform/windows/win32.h"

namespace fragflow::platform {

std::string system_name() {
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof(OSVERSIONINFOW)};
  // `GetVersionEx` gives only the version that a program was made for.
  ntdll_function<LONG(WINAPI*)(OSVERSIONINFOW*)>("RtlGetVersion")(&version);
  const auto wine_version = ntdll_function<const char* (*)()>("wine_get_version");
  return fmt::format("Windows {}.{}.{}{}", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber,
                     wine_version != nullptr ? fmt::format(", under Wine {}", wine_version()) : "");
}

// A program's exit handlers run before any driver's DLL begins to end.
void watch_for_fork_and_exit() {
  pin_module_of(reinterpret_cast<void*>(begin_exit));
  std::atexit(begin_exit);
}

bool is_forked_child() noexcept { return false; }

// The handlers and static destructors of a DLL, which may hold this library, run when all other threads have been
// killed.
bool has_lost_threads() noexcept {
  static const auto is_shutting_down = ntdll_function<BOOLEAN(WINAPI*)()>("RtlDllShutdownInProgress");
  return is_shutting_down != nullptr && is_shutting_down() != FALSE;
}

}  // namespace fragflow::platform
