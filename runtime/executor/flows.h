#pragma once

#include "runtime/executor/plan.h"

namespace fragflow {

/// The most rounds of one loop, so that a model whose loop never ends gives an error.
inline constexpr int kMaxLoopRounds = 1 << 24;

/// The code for a node with bodies, which must outlive it. A condition on the GPU is read back.
ControlFlow make_flow(const Node& node, const Backend& backend, int deferrals);

}  // namespace fragflow
