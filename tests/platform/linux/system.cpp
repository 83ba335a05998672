#include "tests/support/system.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "tests/platform/linux/children.h"
#include "tests/support/support.h"

namespace fragflow::test {

FilePath own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

int status_of_child(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int run_sibling(const std::string& name, const std::vector<std::string>& arguments) {
  std::vector<std::string> words{own_program().replace_filename(name)};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t n = 0; n < words.size(); ++n) pointers[n] = words[n].data();
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, pointers[0], nullptr, nullptr, pointers.data(), environ) == 0);
  return status_of_child(child);
}

void close_standard_error() { close(STDERR_FILENO); }

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream{"/proc/self/statm"} >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

std::optional<FilePath> exchange_variable(const std::string& name, const std::optional<FilePath>& value) {
  std::optional<FilePath> old;
  if (const char* text = std::getenv(name.c_str())) old = text;
  value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  return old;
}

}  // namespace fragflow::test
