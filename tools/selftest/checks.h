#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "fragflow/backend.h"
#include "fragflow/testing.h"

namespace fragflow::tools {

/// Runs one family of programs, and compares the results with answers from the host.
struct SelfCheck {
  std::string_view name;
  std::function<CheckResult(const Backend&)> run;
};

/// What drivers get wrong comes first, since the ops depend on it.
std::vector<SelfCheck> self_checks();

}  // namespace fragflow::tools
