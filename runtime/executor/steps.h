#pragma once

#include "runtime/executor/plan.h"

namespace fragflow {

/// The code for a node without bodies, which must outlive it. An argument has none.
Step make_step(const Node& node, const Backend& backend);

}  // namespace fragflow
