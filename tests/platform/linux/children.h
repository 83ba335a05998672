#pragma once

#include <sys/types.h>

namespace fragflow::test {

/// Waits for a child, and gives its exit status, or 128 and the signal that ended it.
int status_of_child(pid_t child);

}  // namespace fragflow::test
