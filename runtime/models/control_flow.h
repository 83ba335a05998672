#pragma once

#include <memory>
#include <vector>

#include "runtime/models/plan.h"

// Ops that run other plans. A condition on the GPU is read back.

namespace fragflow {

/// The most rounds of one loop, so that a model whose loop never ends gives an error.
inline constexpr int kMaxLoopRounds = 1 << 24;

/// Replaces the inputs with the results of `body` for as long as `condition` holds of them.
Op while_op(std::shared_ptr<Plan> condition, std::shared_ptr<Plan> body);

/// Gives the inputs after the first to the branch that the first picks: of two, the first if it is true.
Op if_op(std::vector<std::shared_ptr<Plan>> branches);

/// The same by an index, where one out of range picks the last.
Op case_op(std::vector<std::shared_ptr<Plan>> branches);

}  // namespace fragflow
