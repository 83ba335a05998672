#pragma once

#include "runtime/graph/graph.h"

namespace fragflow {

/// Runs a graph of constants, weights and composites node by node, with no plan, and gives its results. It works on a
/// tracer's symbols too. Control flow is refused.
Tensors call_composites(const Graph& graph, const Tensors& arguments);

}  // namespace fragflow
