/// @file
/// The macros that mark what a shared library exports.
///
/// Windows has no visibility, so there they are empty.

#pragma once

#if defined(__GNUC__) && !defined(_WIN32)
#define FRAGFLOW_API_BEGIN _Pragma("GCC visibility push(default)")
#define FRAGFLOW_API_END _Pragma("GCC visibility pop")
#else
#define FRAGFLOW_API_BEGIN
#define FRAGFLOW_API_END
#endif
