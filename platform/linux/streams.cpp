#include "platform/streams.h"

#include <unistd.h>

namespace fragflow::platform {

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

void prepare_standard_streams() {}  // They start that way.

}  // namespace fragflow::platform
