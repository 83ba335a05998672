#pragma once

#include "runtime/core/op_def.h"

// Ops that give their input's values under a new identity, and never draw.

namespace fragflow {

extern const OpDef kIdentity;
/// Tapes do not record it.
extern const OpDef kStopGradient;
extern const OpDef kWiden;

struct WidenAttrs {
  Width width;
};

/// The same values as a wider tensor, so that what is computed from them keeps 32 bits under `Precision::half`.
Tensor widen(const Tensor& x, Width width = Width::full);

}  // namespace fragflow
