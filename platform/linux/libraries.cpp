#include "platform/libraries.h"

#include <dlfcn.h>

#include "base/errors.h"

namespace fragflow::platform {

SharedLibrary SharedLibrary::open_egl(const std::filesystem::path& egl_library) {
  void* handle = dlopen(egl_library.empty() ? "libEGL.so.1" : egl_library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle != nullptr) return SharedLibrary{handle};
  if (!egl_library.empty()) throw device_error("cannot load the EGL library: {}", dlerror());
  throw device_error(
      "no EGL on this system ({}). Install a GPU driver, or Debian's libegl1, libgles2 and libgl1-mesa-dri", dlerror());
}

SharedLibrary SharedLibrary::open_gles(const std::filesystem::path& egl_library) {
  void* handle = nullptr;
  for (const char* name : {"libGLESv2.so.2", "libGLESv2.so"}) {
    if (handle == nullptr) handle = dlopen((egl_library.parent_path() / name).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
  return SharedLibrary{handle};
}

SharedLibrary::Function SharedLibrary::find(const char* name) const {
  return handle_ != nullptr ? reinterpret_cast<Function>(dlsym(handle_, name)) : nullptr;
}

void keep_library_loaded(void* function) {
  if (Dl_info info; dladdr(function, &info) != 0) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

std::string_view driver_advice() { return "Install a GPU driver, or Debian's libegl-mesa0 and libgl1-mesa-dri"; }

}  // namespace fragflow::platform
