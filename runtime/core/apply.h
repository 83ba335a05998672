#pragma once

#include "runtime/core/backprop.h"
#include "runtime/core/expect.h"
#include "runtime/core/recorder.h"
#include "runtime/core/signature.h"

namespace fragflow {

/// The one way to use an op: checks the inputs, infers the results' types, runs the kernel unless the thread is
/// tracing, and tells the recorders. Errors get the op's name in front. No result is narrower than `at_least`.
Tensors apply_call(OpCall call, Width at_least = Width::half);

/// The same for an op with inputs, and for its first result.
Tensors apply_all(const OpDef& op, const Tensors& inputs, const std::any& attrs = {});
Tensor apply_op(const OpDef& op, const Tensors& inputs, const std::any& attrs = {});
/// The same for an op without inputs.
Tensor apply_op(const Backend& backend, const OpDef& op, const std::any& attrs, Width at_least = Width::half);

/// The `infer` of an op whose result has the dtype and shape of its first input.
TensorTypes same_as_input(const OpCall& call);

}  // namespace fragflow
