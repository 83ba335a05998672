#include <fmt/core.h>

#include <ostream>

#include "tools/commands.h"

namespace fragflow::tools {

void print_info(const BackendOptions& options, std::ostream& out) {
  const Backend backend{options};  // First, since listing would settle which Vulkan driver ANGLE uses.
  const std::vector<DeviceInfo> devices = list_devices(options.egl_library);
  for (std::size_t i = 0; i < devices.size(); ++i) out << fmt::format("device {:<9}{}\n", i, devices[i].renderer);
  out << '\n';
  print_device(backend.device(), out);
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
