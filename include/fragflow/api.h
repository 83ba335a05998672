#pragma once

// What stands between these two is exported from a shared library. Windows has no visibility.
#if defined(__GNUC__) && !defined(_WIN32)
#define FRAGFLOW_API_BEGIN _Pragma("GCC visibility push(default)")
#define FRAGFLOW_API_END _Pragma("GCC visibility pop")
#else
#define FRAGFLOW_API_BEGIN
#define FRAGFLOW_API_END
#endif
