#pragma once

#include <span>
#include <string_view>

#include "programs/tuning.h"

namespace fragflow {

/// The tuning of one family of devices. docs/tuning.md has the reasons.
struct TuningRow {
  std::string_view name;
  Tuning tuning;
};

std::span<const TuningRow> tuning_table();

/// Throws if there is none.
const TuningRow& row_named(std::string_view name);

/// False behind ANGLE or zink, where llvmpipe is a Vulkan driver and draws in another way.
bool is_llvmpipe(const DeviceInfo& device);

/// The row of the device's family, or the cautious one.
const TuningRow& row_for(const DeviceInfo& device);

}  // namespace fragflow
