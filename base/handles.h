#pragma once

#include <memory>
#include <string_view>

#include "base/errors.h"

namespace fragflow {

/// What a public handle refers to. `handle` names it in the error, as in "a Model".
template <typename T>
T& held_by(const std::shared_ptr<T>& pointer, std::string_view handle) {
  if (pointer == nullptr) throw invalid_argument("{} was moved from", handle);
  return *pointer;
}

}  // namespace fragflow
