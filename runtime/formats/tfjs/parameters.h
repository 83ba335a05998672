#pragma once

#include "runtime/formats/tfjs/graph_def.h"

namespace fragflow {

/// A frozen graph does not say which of its constants were once trained. This makes parameters of the variables that
/// serve as a filter, a matrix, an embedding table or a bias.
void mark_parameters(const GraphDef& graph, std::vector<Weight>& weights);

}  // namespace fragflow
