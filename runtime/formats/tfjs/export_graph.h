#pragma once

#include "runtime/graph/model_graph.h"

namespace fragflow {

/// The model as it runs in inference, in the terms of a GraphDef: arguments, constants, weights, composites with a
/// `SourceNode`, loops, branches and calls. It throws `unimplemented` for a node that has no such form.
ModelGraph in_tensorflow_ops(ModelGraph model);

/// The `Composite::source` of a node, if it is a composite with one of this type.
template <typename Source>
const Source* source_of(const Node& node) {
  return node.is(kComposite) ? std::any_cast<Source>(&composite_of(node).source) : nullptr;
}

}  // namespace fragflow
