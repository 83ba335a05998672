#pragma once

#include "runtime/models/graph.h"

namespace fragflow {

/// A frozen graph does not say which of its constants were once trained. This makes parameters of the variables that
/// serve as a filter, a matrix, an embedding table or a bias.
void mark_parameters(Graph& graph);

}  // namespace fragflow
