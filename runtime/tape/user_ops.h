#pragma once

#include <memory>

#include "runtime/core/op_def.h"

// The two ops that hold code of the user's.

namespace fragflow {

/// It gives its first input. Its attrs are a `std::vector<InputGradient>` for the others.
extern const OpDef kCustomGradient;

/// `Backend::run`, as a tape or a graph has it. Its attrs are a `SharedProgram`.
extern const OpDef kUserProgram;
using SharedProgram = std::shared_ptr<const GPGPUProgram>;

}  // namespace fragflow
