#pragma once

#include <cstdint>

#include "fragflow/backend.h"

namespace fragflow {

/// The next seed of the backend's own sequence, and the state of that sequence, which `Backend::set_seed` restores.
std::uint64_t next_seed(const Backend& backend);
std::uint64_t seed_state(const Backend& backend);

}  // namespace fragflow
