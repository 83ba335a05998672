#pragma once

#include <vector>

#include "runtime/graph/graph.h"

namespace fragflow {

/// Moves some nodes into the body of one new node of `op`, which runs as soon as its inputs are there. No path may
/// leave the members and come back. The body has copies of the constants that it reads, and with `copies_weights` of
/// the weights too.
void outline(Graph& graph, const std::vector<bool>& is_member, const OpDef& op, bool copies_weights);

}  // namespace fragflow
