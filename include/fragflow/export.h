#pragma once

/// Marks the namespace blocks of the public headers. A shared library exports these and nothing else.
#if defined(__GNUC__)
#define FRAGFLOW_API [[gnu::visibility("default")]]
#else
#define FRAGFLOW_API
#endif
