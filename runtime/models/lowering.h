#pragma once

#include <memory>
#include <vector>

#include "runtime/models/plan.h"

namespace fragflow {

/// How deep loops, branches and function calls may nest.
inline constexpr int kMaxControlNesting = 32;

/// Refuses a graph with ops that are unknown, listing them all, or with a node that has a wrong number of inputs.
void check_ops(const Graph& graph);

/// The plan that computes some edges of a checked graph from its inputs. It holds no reference to the graph.
std::shared_ptr<Plan> plan_graph(const Graph& graph, const std::vector<Edge>& outputs, bool training);

}  // namespace fragflow
