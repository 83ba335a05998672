#pragma once

#include "runtime/models/plan.h"

namespace fragflow {

/// Folds each Pad into the convolution after it, and merges connected elementwise steps, with the products that feed
/// them, into regions. Once a region knows its inputs' shapes it splits into as few draws as they allow; while an input
/// is watched it runs step by step, so that the tape sees every value.
StepList fuse(StepList list);

/// One draw for elementwise steps of one shape, with at most one product among them.
Op fused_draw(const StepList& group);

/// The inputs of a step that reads only the arguments of its list.
Inputs inputs_of(const Step& step, const std::vector<int>& arguments, const Inputs& call);

}  // namespace fragflow
