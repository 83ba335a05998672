#pragma once

#include <filesystem>
#include <optional>

#include "programs/tuning.h"

// The file that `fragflow tune` writes. docs/devices.md has its format.

namespace fragflow {

/// Where the tuning of this driver is kept. Absent if the user has no cache folder.
std::optional<std::filesystem::path> tuning_path(const DeviceInfo& device);

/// The device's row with the stored knobs. Absent if the file is missing or damaged, or was made for another driver
/// or by a release with other knobs.
std::optional<Tuning> load_tuning(const std::filesystem::path& path, const DeviceInfo& device);

void save_tuning(const std::filesystem::path& path, const DeviceInfo& device, const Tuning& tuning);

}  // namespace fragflow
