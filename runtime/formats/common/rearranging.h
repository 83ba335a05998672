#pragma once

#include <functional>

#include "runtime/formats/common/op_inputs.h"

// Gathers and scatters that several formats have, and that are no public op.

namespace fragflow {

/// Input 0, with the start of each example reversed along the axis `time`. Input 1 has the length of each example's
/// start, and the examples lie along the axis `batch`.
Tensor reversed_sequences(const OpInputs& in, int batch, int time);

/// The matrix `rows`, with each row of the matrix `updates` combined into the row that the vector `ids` names.
/// `combine` must be associative. An update whose id is out of range is left out.
Tensor combined_into_rows(const Tensor& rows, const Tensor& ids, const Tensor& updates,
                          const std::function<Tensor(const Tensor&, const Tensor&)>& combine);

}  // namespace fragflow
