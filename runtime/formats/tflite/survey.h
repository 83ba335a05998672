#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/formats/tflite/schema.h"

namespace fragflow::tflite {

/// A value that lasts from run to run: a resource variable, or a tensor that its op updates in place.
struct StateSlot {
  std::string name;
  /// A tensor that has its type and shape. Null for a variable that no op reads or assigns through its own handle.
  const TensorInfo* like = nullptr;
};

/// What must be known of the subgraphs that a file's entry points reach, before any is lowered.
struct Survey {
  /// Throws for missing ops, all at once, and for calls that are cyclic, nest too deep or expand too far.
  explicit Survey(const File& file);

  std::vector<StateSlot> slots;
  /// The slot behind each variable tensor, and each result of a VAR_HANDLE.
  std::map<const TensorInfo*, int> slot_of;
  /// The subgraphs of CALL_ONCE, each once.
  std::vector<const Subgraph*> initializers;
};

/// The subgraphs that an operator runs.
std::vector<const Subgraph*> callees(const File& file, const Operator& op);

}  // namespace fragflow::tflite
