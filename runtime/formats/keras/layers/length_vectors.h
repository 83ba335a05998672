#pragma once

#include <functional>

#include "runtime/formats/keras/lowering/call_arguments.h"
#include "runtime/graph/lengths.h"

// Shape arithmetic among a model's operations, such as `tf.shape(x)[1] * 2`. A vector of lengths keeps its scalars in
// `Flow::elements`, so a length that is known at load stays known even if the batch size beside it is not.

namespace fragflow {

/// The shape of `x`.
Flow shape_vector(const Tensor& x);
/// `stack`, in the dtype that NumPy gives the items together.
Flow stack_flows(const Flows& items, int axis);
/// The scalars of a vector, or a scalar itself.
Tensors elements_of(const Flow& flow);
Lengths as_lengths(const Flow& flow);
/// `reshape_to`, where one length may be -1.
Tensor reshape_by_lengths(const Tensor& x, const Lengths& lengths);
/// Applies a function that only picks or moves values.
Flow rearranged(const Flow& x, const std::function<Tensor(const Tensor&)>& move);

}  // namespace fragflow
