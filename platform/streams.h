#pragma once

#include <cstdio>

// The standard streams. The samples compile this part too, so it needs nothing else of the library.

namespace fragflow::platform {

/// Whether someone watches the stream. False for one that is closed.
bool is_terminal(std::FILE* stream);

/// For a program's `main`, never for the library: bytes pass unchanged through redirected streams, and until the exit
/// a terminal takes UTF-8 and escape sequences.
void prepare_standard_streams();

}  // namespace fragflow::platform
