#pragma once

#include <filesystem>
#include <string_view>

namespace fragflow::platform {

/// A driver's shared library. It is never closed, since the rest of the process may share it.
class SharedLibrary {
 public:
  using Function = void (*)();

  /// An empty path opens the system's. Throws if it does not load.
  static SharedLibrary open_egl(const std::filesystem::path& egl_library);
  /// The OpenGL ES library that goes with that one. If there is none, nothing is found in the result.
  static SharedLibrary open_gles(const std::filesystem::path& egl_library);

  /// Null if the library does not export it.
  Function find(const char* name) const;

 private:
  explicit SharedLibrary(void* handle) : handle_{handle} {}

  void* handle_;
};

/// Keeps the library that holds a function from being unloaded.
void keep_library_loaded(void* function);

/// What a user without a usable device can do, as a sentence without its full stop.
std::string_view driver_advice();

}  // namespace fragflow::platform
