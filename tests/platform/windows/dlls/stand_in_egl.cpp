// Stands in for ANGLE's libEGL.dll, with one Direct3D 11 device named "Stand-in GPU". It draws through WGL, and so
// displaces an application's context. With STAND_IN_EGL_FAILS set, it has no device.

#include <cstdint>
#include <string_view>

#include "platform/windows/win32.h"

extern "C" __declspec(dllimport) const unsigned char* glGetString(unsigned name);

namespace {

constexpr int kVersion = 0x3054, kAngleType = 0x3203, kDirect3D11 = 0x3208;

thread_local HGLRC bound = nullptr;

HDC surface() {
  static HDC one = [] {
    HDC made = GetDC(CreateWindowExW(0, L"STATIC", L"", WS_POPUP, 0, 0, 1, 1, nullptr, nullptr, nullptr, nullptr));
    const PIXELFORMATDESCRIPTOR format{sizeof format, 1, PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL};
    SetPixelFormat(made, ChoosePixelFormat(made, &format), &format);
    return made;
  }();
  return one;
}

const unsigned char* renamed_string(unsigned name) {
  constexpr unsigned kRenderer = 0x1F01;
  return name == kRenderer ? reinterpret_cast<const unsigned char*>("Stand-in GPU") : glGetString(name);
}

}  // namespace

// On 64-bit Windows a caller may pass arguments that a function does not take, so those that are ignored are left out.
#define EGL_FUNCTION extern "C" __declspec(dllexport)

EGL_FUNCTION const char* eglQueryString(void* display, int name) {
  if (display == nullptr) return "EGL_ANGLE_platform_angle EGL_ANGLE_platform_angle_d3d";
  return name == kVersion ? "1.5" : "EGL_KHR_surfaceless_context";
}

EGL_FUNCTION void* eglGetProcAddress(const char* name) {
  if (std::string_view{name} == "glGetString") return reinterpret_cast<void*>(renamed_string);
  const PROC found = wglGetProcAddress(name);
  return reinterpret_cast<void*>(found != nullptr ? found : GetProcAddress(GetModuleHandleW(L"opengl32.dll"), name));
}

EGL_FUNCTION void* eglGetPlatformDisplay(unsigned /*platform*/, void* /*native*/, const std::intptr_t* attributes) {
  return attributes[0] == kAngleType && attributes[1] == kDirect3D11 ? surface() : nullptr;
}

EGL_FUNCTION unsigned eglChooseConfig(void*, const int*, void**, int, int* found) { return *found = 1; }

EGL_FUNCTION unsigned eglMakeCurrent(void*, void*, void*, HGLRC context) {
  bound = context;
  return wglMakeCurrent(surface(), context);
}

EGL_FUNCTION unsigned eglInitialize() { return GetEnvironmentVariableW(L"STAND_IN_EGL_FAILS", nullptr, 0) == 0; }
EGL_FUNCTION void* eglCreateContext() { return wglCreateContext(surface()); }
EGL_FUNCTION unsigned eglDestroyContext(void*, HGLRC context) { return wglDeleteContext(context); }
EGL_FUNCTION void* eglGetCurrentContext() { return bound; }
EGL_FUNCTION void* eglGetCurrentDisplay() { return surface(); }
EGL_FUNCTION void* eglGetCurrentSurface() { return nullptr; }
EGL_FUNCTION void* eglGetDisplay() { return nullptr; }
EGL_FUNCTION void* eglCreatePbufferSurface() { return nullptr; }
EGL_FUNCTION unsigned eglDestroySurface() { return 1; }
EGL_FUNCTION unsigned eglBindAPI() { return 1; }
EGL_FUNCTION unsigned eglQueryAPI() { return 0; }
EGL_FUNCTION int eglGetError() { return 0; }
