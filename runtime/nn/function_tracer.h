#pragma once

#include "fragflow/trace.h"
#include "runtime/graph/model_graph.h"

namespace fragflow {

using ModelFunction = std::function<Tensors(const Tensors&, nn::Mode)>;

/// Calls a user's function once, and gives what it did as a model.
ModelGraph trace_function(const Backend& backend, const std::vector<TensorSpec>& inputs, const ModelFunction& function);

/// Throws if the function has used the -1 of a free length as a number. It is traced again with a real length in its
/// place, which must give what the model does for that length.
void check_free_lengths(const ModelGraph& model, const ModelFunction& function);

}  // namespace fragflow
