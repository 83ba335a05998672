#pragma once

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/support.h"
#include "tools/commands.h"

namespace fragflow::test {

struct CommandOutcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs the `fragflow` command in this process, on the test run's device.
inline CommandOutcome run_fragflow(std::vector<std::string> arguments, const std::string& input = {}) {
  const BackendOptions device = options();
  if (!arguments.empty()) {
    arguments.emplace_back("--no-disk-cache");
    if (!device.device.empty() && std::ranges::count(arguments, "--device") == 0) {
      arguments.insert(arguments.end(), {"--device", device.device});
    }
    if (!device.egl_library.empty()) arguments.insert(arguments.end(), {"--egl", device.egl_library.string()});
  }
  std::istringstream in{input};
  std::ostringstream out;
  std::ostringstream err;
  const int status = tools::run_command_line(arguments, in, out, err);
  return {status, out.str(), err.str()};
}

}  // namespace fragflow::test
