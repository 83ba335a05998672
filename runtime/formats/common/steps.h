#pragma once

#include <functional>

#include "runtime/graph/staging.h"

namespace fragflow {

/// `scan`, whether or not a tracer is at work. A single step is traced in place, without a loop.
ScanValues run_steps(const Tensors& sequences, const Tensors& states,
                     const std::function<ScanValues(const Tensors& items, const Tensors& states)>& step);

}  // namespace fragflow
