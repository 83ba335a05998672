#pragma once

#include <filesystem>
#include <optional>

#include "fragflow/backend_options.h"
#include "programs/tuning.h"

// The file that `fragflow tune` writes. docs/devices.md has its format.

namespace fragflow {

/// Where the tuning of this driver is kept. Absent if there is no cache folder.
std::optional<std::filesystem::path> tuning_path(const BackendOptions& options, const DeviceInfo& device);

/// The device's row with the stored knobs. Absent if the file is missing or damaged, or was made for another driver
/// or by a release with other knobs.
std::optional<Tuning> load_tuning(const std::filesystem::path& path, const DeviceInfo& device);

void save_tuning(const std::filesystem::path& path, const DeviceInfo& device, const Tuning& tuning);

}  // namespace fragflow
