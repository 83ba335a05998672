#include "platform/contexts.h"

#include <cstdint>

#include "base/errors.h"
#include "platform/process.h"
#include "platform/windows/hidden_window.h"
#include "platform/windows/win32.h"

namespace fragflow::platform {
namespace {

constexpr const wchar_t* kOpenGlLibrary = L"opengl32.dll";

/// The functions of opengl32.dll. It is not linked, so that a program also starts where there is none.
struct Wgl {
  explicit Wgl(HMODULE opengl) : library{opengl} {}

  template <typename Function>
  Function exported(const char* name) const {
    return function_cast<Function>(GetProcAddress(library, name));
  }

  /// The current context's driver gives what came after GL 1.1, and the library itself the rest.
  void (*find(const char* name) const)() {
    const PROC found = driver_function(name);
    const auto address = reinterpret_cast<std::intptr_t>(found);
    const bool is_missing = address >= -1 && address <= 3;  // Drivers say so with any of these.
    return is_missing ? exported<void (*)()>(name) : function_cast(found);
  }

  HMODULE library;
  HGLRC(WINAPI* create_context)(HDC) = exported<decltype(create_context)>("wglCreateContext");
  BOOL(WINAPI* delete_context)(HGLRC) = exported<decltype(delete_context)>("wglDeleteContext");
  HGLRC(WINAPI* current_context)() = exported<decltype(current_context)>("wglGetCurrentContext");
  HDC(WINAPI* current_surface)() = exported<decltype(current_surface)>("wglGetCurrentDC");
  PROC(WINAPI* driver_function)(LPCSTR) = exported<decltype(driver_function)>("wglGetProcAddress");
  BOOL(WINAPI* make_current)(HDC, HGLRC) = exported<decltype(make_current)>("wglMakeCurrent");
};

const Wgl& wgl() {
  static const Wgl functions{[] {
    // Mesa's may be beside the program.
    HMODULE library = LoadLibraryExW(kOpenGlLibrary, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (library == nullptr) throw device_error("cannot load opengl32.dll: {}", last_error().message());
    return library;
  }()};
  return functions;
}

/// What is current on a thread.
struct WglBinding {
  static WglBinding current() { return {wgl().current_surface(), wgl().current_context()}; }
  /// If the application's window has gone meanwhile, ours must still not stay current.
  void restore() const {
    if (wgl().make_current(surface, context) == FALSE) wgl().make_current(nullptr, nullptr);
  }

  HDC surface = nullptr;
  HGLRC context = nullptr;
};

using CreateWithAttributes = HGLRC(WINAPI*)(HDC, HGLRC, const int*);

HGLRC create_core_context(HDC surface, CreateWithAttributes create) {
  // From WGL_ARB_create_context, and its extensions for profiles and robustness.
  constexpr int kMajorVersion = 0x2091, kMinorVersion = 0x2092, kProfile = 0x9126, kCore = 1;
  constexpr int kResetStrategy = 0x8256, kLoseContext = 0x8252;
  // A driver may give just the version that is asked for, and compute shaders take 4.3.
  for (const int major : {4, 3}) {
    // Without the strategy a GPU reset goes unreported. A 0 in its place ends the list.
    for (const int strategy : {kResetStrategy, 0}) {
      const int attributes[] = {kMajorVersion, major, kMinorVersion, 3, kProfile, kCore, strategy, kLoseContext, 0};
      if (HGLRC context = create(surface, nullptr, attributes)) return context;
    }
  }
  return nullptr;
}

class WglContext final : public OwnContext {
 public:
  WglContext() {
    // Only a context of the old kind gives the function that makes one of the new.
    const WglBinding before = WglBinding::current();
    HGLRC old_kind = wgl_.create_context(window_.surface());
    if (old_kind != nullptr && wgl_.make_current(window_.surface(), old_kind) != FALSE) {
      const auto create = function_cast<CreateWithAttributes>(wgl_.find("wglCreateContextAttribsARB"));
      if (create != nullptr) context_ = create_core_context(window_.surface(), create);
    }
    before.restore();
    if (old_kind != nullptr) wgl_.delete_context(old_kind);
    if (context_ == nullptr) throw device_error("it gives no OpenGL 3.3 context");
  }
  ~WglContext() override {
    if (may_release_to_driver()) wgl_.delete_context(context_);
  }

  GlLoader loader() const override {
    return [](const char* name) { return wgl().find(name); };
  }

  void make_current() override {
    previous_ = WglBinding::current();
    if (wgl_.make_current(window_.surface(), context_) != FALSE) return;
    const DWORD error = GetLastError();
    previous_.restore();  // The failure has released it.
    throw device_error("the GL context was lost (WGL error {:#x}); make a new backend", error);
  }

  void restore_previous() noexcept override { previous_.restore(); }

 private:
  const Wgl& wgl_ = wgl();
  HiddenWindow window_;
  HGLRC context_ = nullptr;
  WglBinding previous_;
};

}  // namespace

const NativeDriver* native_driver() {
  static constexpr NativeDriver kWgl{"WGL",
                                     []() -> std::unique_ptr<OwnContext> { return std::make_unique<WglContext>(); }};
  return &kWgl;
}

std::function<void()> suspend_native_context() {
  if (GetModuleHandleW(kOpenGlLibrary) == nullptr) return {};
  const WglBinding theirs = WglBinding::current();
  if (theirs.context == nullptr) return {};
  WglBinding{}.restore();
  return [theirs] { theirs.restore(); };
}

// Mesa's does, and so does ANGLE when it draws through OpenGL.
bool egl_displaces_native_context() { return true; }

}  // namespace fragflow::platform
