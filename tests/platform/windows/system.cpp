#include "tests/support/system.h"

#include "platform/windows/win32.h"
// psapi.h needs windows.h before it.
#include <io.h>
#include <psapi.h>

#include "runtime/files/file.h"
#include "tests/platform/windows/children.h"

namespace fragflow::test {
namespace {

constexpr DWORD kLongestText = 32'768;

HANDLE inheritable_file(const std::filesystem::path& path) {
  SECURITY_ATTRIBUTES inherited{sizeof(SECURITY_ATTRIBUTES), nullptr, TRUE};
  return CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, 0, &inherited, OPEN_ALWAYS, 0, nullptr);
}

}  // namespace

FilePath own_program() {
  std::wstring name(kLongestText, L'\0');
  name.resize(GetModuleFileNameW(nullptr, name.data(), kLongestText));
  return name;
}

FilePath sibling(const std::string& file) { return own_program().replace_filename(file); }

CommandOutcome run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                           const std::string& input) {
  std::wstring line = L'"' + program.native() + L'"';
  for (const std::string& argument : arguments) line += L" \"" + FilePath{argument}.native() + L'"';
  const TemporaryFolder folder;
  write_file(folder / "in", input);
  STARTUPINFOW start{.cb = sizeof(STARTUPINFOW),
                     .dwFlags = STARTF_USESTDHANDLES,
                     .hStdInput = inheritable_file(folder / "in"),
                     .hStdOutput = inheritable_file(folder / "out"),
                     .hStdError = inheritable_file(folder / "err")};
  PROCESS_INFORMATION child{};
  REQUIRE(CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &start, &child));
  constexpr DWORD kPatienceMs = 300'000;
  if (WaitForSingleObject(child.hProcess, kPatienceMs) != WAIT_OBJECT_0) {
    TerminateProcess(child.hProcess, 1);
    FAIL("it hangs");
  }
  DWORD status = 0;
  GetExitCodeProcess(child.hProcess, &status);
  for (HANDLE open : {child.hProcess, child.hThread, start.hStdInput, start.hStdOutput, start.hStdError}) {
    CloseHandle(open);
  }
  return {static_cast<int>(status), read_file(folder / "out"), read_file(folder / "err")};
}

int run_sibling(const std::string& name, const std::vector<std::string>& arguments) {
  const CommandOutcome outcome = run_program(sibling(name + ".exe"), arguments);
  UNSCOPED_INFO(outcome.out << outcome.err);
  return outcome.status;
}

void close_standard_error() { _close(_fileno(stderr)); }

std::int64_t resident_bytes() {
  PROCESS_MEMORY_COUNTERS memory{};
  GetProcessMemoryInfo(GetCurrentProcess(), &memory, sizeof memory);
  return static_cast<std::int64_t>(memory.WorkingSetSize);
}

std::optional<FilePath> exchange_variable(const std::string& name, const std::optional<FilePath>& value) {
  const std::wstring wide_name{name.begin(), name.end()};
  std::wstring old(kLongestText, L'\0');
  old.resize(GetEnvironmentVariableW(wide_name.c_str(), old.data(), kLongestText));
  SetEnvironmentVariableW(wide_name.c_str(), value ? value->c_str() : nullptr);
  return old.empty() ? std::nullopt : std::optional<FilePath>{old};
}

}  // namespace fragflow::test
