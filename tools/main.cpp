#include <iostream>

#include "platform/streams.h"
#include "tools/commands.h"

int main(int argc, char** argv) {
  fragflow::platform::prepare_standard_streams();
  std::ios::sync_with_stdio(false);
  return fragflow::tools::run_command_line({argv + 1, argv + argc}, std::cin, std::cout, std::cerr);
}
