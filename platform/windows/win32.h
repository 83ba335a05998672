#pragma once

// The Windows API, without the macros that would take the names of `min` and `max`.
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <system_error>

namespace fragflow::platform {

inline std::error_code last_error() { return {static_cast<int>(GetLastError()), std::system_category()}; }

/// Gives a function that was found by name its own type. By way of this type, no compiler warns of the cast.
template <typename Function = void (*)(), typename Found>
Function function_cast(Found found) {
  return reinterpret_cast<Function>(reinterpret_cast<void (*)()>(found));
}

/// A function of the system's that has no header. Null if there is none of that name.
template <typename Function>
Function ntdll_function(const char* name) {
  return function_cast<Function>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name));
}

/// The program or DLL that holds a function. It can no longer be unloaded.
inline HMODULE pin_module_of(const void* function) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<const wchar_t*>(function), &module);
  return module;
}

}  // namespace fragflow::platform
