#include <fmt/core.h>

#include <ostream>

#include "programs/tuning_knobs.h"
#include "runtime/backend/engine.h"
#include "tools/commands.h"

namespace fragflow::tools {

void print_info(const BackendOptions& options, std::ostream& out) {
  const Backend backend{options};  // First, since listing would settle which Vulkan driver ANGLE uses.
  const std::vector<DeviceInfo> devices = list_devices(options.egl_library);
  for (std::size_t i = 0; i < devices.size(); ++i) out << fmt::format("device {:<9}{}\n", i, devices[i].renderer);
  out << '\n';
  print_device(backend.device(), out);
  const Engine& engine = Engine::of(backend);
  out << fmt::format("{:<16}{}\n\n{:<16}{}\n", "stages",
                     engine.context.capabilities().has_compute ? "fragment, compute" : "fragment", "tuning",
                     engine.tuning_source);
  print_knobs(engine.tuning, out);
}

void print_knobs(const Tuning& tuning, std::ostream& out) {
  for (const TuningKnob& knob : tuning_knobs()) out << fmt::format("{:<16}{}\n", knob.name, knob.label_in(tuning));
}

void print_device(const DeviceInfo& device, std::ostream& out) {
  const auto row = [&](std::string_view name, const auto& value) { out << fmt::format("{:<16}{}\n", name, value); };
  row("vendor", device.vendor);
  row("renderer", device.renderer);
  row("version", device.version);
  row("draws on", device.is_software ? "the CPU" : "a GPU");
  row("precision", device.precision == Precision::half ? "half" : "full");
  row("texture side", device.max_texture_size);
  row("texture layers", device.max_texture_layers);
  row("draw buffers", device.max_draw_buffers);
  row("samplers", device.max_samplers);
}

}  // namespace fragflow::tools
