#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <set>

#include "base/errors.h"
#include "fragflow/version.h"
#include "platform/process.h"
#include "tools/commands.h"
#include "tools/selftest/checks.h"
#include "tools/stopwatch.h"

namespace fragflow::tools {
namespace {

void print_report_heading(const Backend& backend, const BackendOptions& options, std::ostream& out) {
  const auto row = [&](std::string_view name, std::string_view value) {
    out << fmt::format("{:<16}{}\n", name, value);
  };
  row("fragflow", version());
  row("compiler", FRAGFLOW_COMPILER);
  row("system", platform::system_name());
  print_device(backend.device(), out);
  row("checked mode", options.checked ? "on" : "off");
  out << '\n';
}

/// Prints a check's line. Its name goes out first, in case the driver hangs or crashes in it.
bool run_self_check(const Backend& backend, const SelfCheck& check, std::ostream& out) {
  out << fmt::format("{:<24}", check.name) << std::flush;
  CheckResult result;
  std::set<std::string> programs;
  const double seconds = seconds_of([&] {
    try {
      for (const ProgramTime& time : backend.profile([&] { result = check.run(backend); })) programs.insert(time.name);
    } catch (const Error& error) {
      result = {fmt::format("{}: {}", to_string(error.code()), error.what())};
    }
  });
  out << fmt::format("{:<8}{:5.1f} s\n", result ? "ok" : "FAILED", seconds);
  if (result) return true;
  out << "    " << result.failure << '\n';
  if (!programs.empty()) out << fmt::format("    programs: {}\n", fmt::join(programs, ", "));
  return false;
}

}  // namespace

void run_selftest(BackendOptions options, const std::string& only, std::ostream& out) {
  std::vector<SelfCheck> checks = self_checks();
  std::erase_if(checks, [&](const SelfCheck& check) { return check.name.find(only) == std::string_view::npos; });
  if (checks.empty()) throw invalid_argument("--only is \"{}\", expected part of a check's name", only);

  // The driver's compiler is under test too.
  options.disk_cache = false;
  const Backend backend{options};
  print_report_heading(backend, options, out);
  const auto failed =
      std::ranges::count_if(checks, [&](const SelfCheck& check) { return !run_self_check(backend, check, out); });
  out << fmt::format("\n{} of {} checks passed, with {} shaders.\n", std::ssize(checks) - failed, checks.size(),
                     backend.statistics().programs_compiled);
  if (failed > 0) {
    throw Error{ErrorCode::device,
                "the self-test failed. Put its whole report in a bug ticket, with the shaders that "
                "`fragflow selftest --only NAME --dump-shaders DIR` writes for a failed check"};
  }
}

}  // namespace fragflow::tools
