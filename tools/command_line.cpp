#include <CLI/CLI.hpp>

#include <istream>
#include <ostream>

#include "fragflow/error.h"
#include "tools/backend_flags.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

constexpr int kFailureStatus = 1;
constexpr int kUsageStatus = 2;

/// Adds a subcommand that takes every backend option as a flag.
CLI::App& add_gpu_command(CLI::App& app, const std::string& name, const std::string& help, BackendOptions& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_backend_flags(command, options);
  return command;
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, std::istream& in, std::ostream& out,
                     std::ostream& err) {
  CLI::App app{"Trains and runs neural networks on any OpenGL ES 3.0 GPU.", "fragflow"};
  app.set_version_flag("--version", "fragflow " FRAGFLOW_VERSION);
  app.require_subcommand(0, 1);

  BackendOptions options{.on_notice = [&](std::string_view notice) { err << "fragflow: " << notice << std::endl; }};
  add_gpu_command(app, "batch", "Answer JSON requests, one a line, from standard input", options).callback([&] {
    serve_batch(Backend{options}, in, out);
  });
  add_gpu_command(app, "info", "Show the devices, the driver and its limits", options).callback([&] {
    print_info(options, out);
  });
  add_gpu_command(app, "ops", "List the kernels", options).callback([&] { print_ops(out); });

  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    if (app.get_subcommands().empty()) {
      err << app.help();
      return kUsageStatus;
    }
    if (out.flush()) return 0;
    err << "fragflow: cannot write to standard output\n";
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : kUsageStatus;
  } catch (const std::bad_alloc&) {
    err << "fragflow: out of host memory\n";
  } catch (const std::exception& error) {
    err << "fragflow: " << error.what() << '\n';
  }
  return kFailureStatus;
}

}  // namespace fragflow::tools
