#pragma once

#include <CLI/CLI.hpp>

#include <limits>
#include <string>

#include "tools/choices.h"

namespace fragflow::tools {

/// A flag that sets `target` to the choice that it names.
template <typename Target, typename Choices>
CLI::Option* add_choice_flag(CLI::App& command, const char* flag, Target& target, const Choices& choices,
                             const char* help) {
  const auto choose = [&](const std::string& name) { target = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
}

/// Gives a program a flag for each backend option. The samples share it with the command.
inline void add_backend_flags(CLI::App& command, BackendOptions& options) {
  const CLI::Range positive{1, std::numeric_limits<int>::max(), "POSITIVE"};

  CLI::App& flags = *command.add_option_group("Backend");
  flags.add_option("--device", options.device, "A device, by index or part of its name")->option_text("NAME");
  flags.add_option("--egl", options.egl_library, "An EGL library to use in place of the system's")->option_text("PATH");
  add_choice_flag(flags, "--precision", options.precision, kPrecisionNames, "How floats are stored")
      ->option_text("auto|full|half");
  add_choice_flag(flags, "--stage", options.stage, kStageNames, "The kind of shader that programs run as")
      ->option_text("auto|fragment|compute");
  flags.add_option("--tuning", options.tuning, "A row of the tuning table, in place of the device's own")
      ->option_text("ROW");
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
  flags.add_flag("--checked", options.checked, "Expose reads out of range, undeclared loops and unsound shaders");
  flags.add_flag("--find-nan", options.find_nan, "Fail at the first op that makes a NaN");
  flags.add_flag_callback(
      "--no-disk-cache", [&] { options.disk_cache = false; },
      "Neither read nor write compiled programs or a tuning on disk");
  flags.add_option("--cache-folder", options.cache_folder, "Keep compiled programs and tunings here")
      ->option_text("DIR");
  flags.add_option("--dump-shaders", options.dump_shaders, "Write each shader's source here")->option_text("DIR");
}

}  // namespace fragflow::tools
