#pragma once

#include <string>
#include <string_view>

#include "gl/context.h"
#include "gl/functions.h"

namespace fragflow::gl {

/// Finds what the current context can do, and applies the options to that. It throws if floats cannot be rendered to.
/// It leaves no framebuffer bound, and no array texture on the active unit.
Capabilities probe_capabilities(const Functions& gl, const BackendOptions& options);

/// Tells drivers apart, and their versions, for what is kept on disk.
std::string driver_key(const DeviceInfo& device);

void give_notice(const BackendOptions& options, const std::string& line);

/// Tells the user if the device is slower or less exact than they might assume, and why no other was taken.
void give_notices(const Capabilities& capabilities, const BackendOptions& options, std::string_view rejected_devices);

/// Whether `text` holds `part`, in either case.
bool mentions(std::string_view text, std::string_view part);

}  // namespace fragflow::gl
