/// @file
/// Making a `Model` from a function of tensors.

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "fragflow/model.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

namespace nn {

/// Whether a function of tensors trains or infers. A traced one gets `either`, and leaves the choice to each run.
enum class Mode { inference, training, either };

/// The result of the function that the mode picks. With `either` both are traced, and must give the same type.
Tensor by_mode(Mode mode, const std::function<Tensor()>& inference, const std::function<Tensor()>& training);

/// Gives `x`. In a traced model it becomes the node of that name, for `cut` and `RunOptions`.
Tensor named(const Tensor& x, std::string_view name);

}  // namespace nn

/// Makes a model of the ops that a function applies. Each `Variable` that it reads is a weight, trainable at first, and
/// any other tensor is a constant. The function is called only here, on tensors that have no values.
///
/// A length of -1 in `inputs` is free, and is -1 in `Tensor::shape` too. It may be passed on to `reshape` in its own
/// place, but a function that computes with it is an error.
Model trace_model(const Backend& backend, const std::vector<TensorSpec>& inputs,
                  const std::function<Tensors(const Tensors& inputs, nn::Mode mode)>& function);
/// `trace_model` for a function with one input and one output.
Model trace_model(const Backend& backend, const TensorSpec& input,
                  const std::function<Tensor(const Tensor& input, nn::Mode mode)>& function);

}  // namespace fragflow
FRAGFLOW_API_END
