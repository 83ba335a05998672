#include "platform/libraries.h"

#include "base/errors.h"
#include "base/paths.h"
#include "platform/windows/win32.h"

namespace fragflow::platform {
namespace {

/// A bare name is looked for beside the program and in the system's folder, but never in the working folder or along
/// PATH, where any other program's copy may be.
HMODULE load_library(const std::filesystem::path& path) {
  const bool is_bare = !path.has_parent_path();
  const std::filesystem::path name = is_bare ? path : absolute(path).make_preferred();
  DWORD usual_mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &usual_mode);  // A damaged file would open a dialog.
  HMODULE library = LoadLibraryExW(name.c_str(), nullptr,
                                   LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR));
  const DWORD error = GetLastError();
  SetThreadErrorMode(usual_mode, nullptr);
  SetLastError(error);
  return library;
}

}  // namespace

SharedLibrary SharedLibrary::open_egl(const std::filesystem::path& egl_library) {
  const std::filesystem::path path = egl_library.empty() ? "libEGL.dll" : egl_library;
  if (HMODULE library = load_library(path)) return SharedLibrary{library};
  const std::error_code cause = last_error();
  throw device_error("cannot load the EGL library {}: {}", to_utf8(path), cause.message());
}

SharedLibrary SharedLibrary::open_gles(const std::filesystem::path& egl_library) {
  return SharedLibrary{load_library(egl_library.parent_path() / "libGLESv2.dll")};
}

SharedLibrary::Function SharedLibrary::find(const char* name) const {
  return handle_ != nullptr ? function_cast(GetProcAddress(static_cast<HMODULE>(handle_), name)) : nullptr;
}

void keep_library_loaded(void* function) { pin_module_of(function); }

std::string_view driver_advice() {
  return "Install a GPU driver, or put ANGLE's libEGL.dll and libGLESv2.dll beside the program";
}

}  // namespace fragflow::platform
