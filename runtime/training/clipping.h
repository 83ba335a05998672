#pragma once

#include "fragflow/optimizers.h"

namespace fragflow {

/// Gradients that are clipped but for their global norm, which is left to whoever reads them next.
struct PartlyClipped {
  Gradients gradients;
  /// The square of that norm, if there is a limit on it.
  Tensor squared_norm{};
};

PartlyClipped clip_each_gradient(const Gradients& gradients, const ClipOptions& options);

}  // namespace fragflow
