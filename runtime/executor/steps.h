#pragma once

#include "runtime/executor/plan.h"

namespace fragflow {

/// The most rounds of one loop, so that a model whose loop never ends gives an error.
inline constexpr int kMaxLoopRounds = 1 << 24;

/// The code for a node, which must outlive it. An argument has none.
Step make_step(const Node& node, const Backend& backend, int deferrals);

}  // namespace fragflow
