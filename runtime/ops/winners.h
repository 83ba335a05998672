#pragma once

#include "fragflow/tensor.h"
#include "programs/pool.h"

// Max pooling and dilation, which differ in whether a filter is added to each window. An undefined filter is none.
// Arguments are already checked, with channels last.

namespace fragflow {

Tensor window_maxima(const Tensor& x, const Tensor& filter, const Conv3DInfo& pool);

/// The tap of each window's first maximum.
Tensor window_winners(const Tensor& x, const Tensor& filter, const Conv3DInfo& pool);

/// Gives each input cell the dy of the windows that it won.
Tensor route_to_winners(const Tensor& dy, const Tensor& winners, const Conv3DInfo& pool);

/// The adjoint of routing: for each window, the winner's element of `values`, an input or a filter.
Tensor pick_winners(const Tensor& values, const Tensor& winners, const Conv3DInfo& pool, WinnerIndex kind);

}  // namespace fragflow
