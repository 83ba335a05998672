#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

namespace fragflow::test {

TEST_CASE("a program written against release 0.1 still works", "[compatibility]") {
  const TemporaryFolder folder;
  // It is built beside the tests.
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("fragflow_compatibility");
  std::string path = folder.path();
  std::string device = options().device;
  std::string egl = options().egl_library;
  const std::array<char*, 5> arguments{program.data(), path.data(), device.data(), egl.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ) == 0);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

}  // namespace fragflow::test
