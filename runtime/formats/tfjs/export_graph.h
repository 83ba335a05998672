#pragma once

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// The model as it runs in inference, in the terms of a GraphDef: arguments, constants, weights, composites with a
/// `SourceNode`, loops, branches and calls. It throws `unimplemented` for a node that has no such form.
ModelGraph in_tensorflow_ops(ModelGraph model);

}  // namespace fragflow
