#pragma once

#include <string_view>

#include "fragflow/backend.h"

namespace fragflow {

/// `load_npy` on the bytes of a file.
Tensor decode_npy(const Backend& backend, std::string_view file);

}  // namespace fragflow
