#pragma once

#include <set>

#include "runtime/backend/formula.h"
#include "runtime/graph/graph.h"

namespace fragflow {

/// Whether an edge is a scalar on the host, which a formula takes as a uniform.
bool is_uniform(const Graph& graph, const Edge& edge);

/// One node, and one draw, for elementwise nodes of one shape with at most one product among them. It gives the result
/// of the last.
Node fused_node(const Graph& graph, const std::set<int>& members);

}  // namespace fragflow
