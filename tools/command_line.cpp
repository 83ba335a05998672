#include <CLI/CLI.hpp>

#include <istream>
#include <map>
#include <ostream>

#include "fragflow/error.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

constexpr int kFailureStatus = 1;
constexpr int kUsageStatus = 2;

/// Adds a subcommand that takes every backend option as a flag.
CLI::App& add_gpu_command(CLI::App& app, const std::string& name, const std::string& help, BackendOptions& options) {
  static const std::map<std::string, Precision> precisions{
      {"auto", Precision::automatic}, {"full", Precision::full}, {"half", Precision::half}};
  const CLI::Range positive{1, std::numeric_limits<int>::max(), "POSITIVE"};

  CLI::App& command = *app.add_subcommand(name, help);
  CLI::App& flags = *command.add_option_group("Backend");
  flags.add_option("--device", options.device, "A device, by index or part of its name")->option_text("NAME");
  flags.add_option("--egl", options.egl_library, "An EGL library to use in place of the system's")->option_text("PATH");
  flags
      .add_option_function<std::string>(
          "--precision", [&](const std::string& choice) { options.precision = precisions.at(choice); },
          "How floats are stored")
      ->check(CLI::IsMember(precisions))
      ->option_text("auto|full|half");
  flags
      .add_option_function<int>(
          "--memory-limit", [&](std::int64_t megabytes) { options.memory_limit = megabytes << 20; },
          "The most texture memory, idle textures included, in units of 2^20 bytes")
      ->check(positive)
      ->option_text("MB");
  flags.add_option("--max-texture-size", options.max_texture_size, "Act as a device with this texture side")
      ->check(positive)
      ->option_text("N");
  flags.add_option("--max-draw-buffers", options.max_draw_buffers, "Act as a device with this many draw buffers")
      ->check(positive)
      ->option_text("N");
  flags.add_flag("--checked", options.checked, "Expose reads out of range and loops past their declared count");
  flags.add_flag("--find-nan", options.find_nan, "Fail at the first op that makes a NaN");
  flags.add_flag_callback(
      "--no-disk-cache", [&] { options.disk_cache = false; }, "Neither read nor write compiled programs on disk");
  flags.add_option("--dump-shaders", options.dump_shaders, "Write each shader's source here")->option_text("DIR");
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
